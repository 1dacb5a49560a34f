package sim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"
)

// largestDatagram is the size of an answer over UDP. The server ignores a client's offer to take more.
const largestDatagram = 512

// nameServer answers DNS queries on one loopback port, over UDP and TCP. It never asks another server.
type nameServer struct {
	cloud     *Cloud
	datagrams net.PacketConn
	streams   net.Listener
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

// DNSAddress is the host and port of the default VPC's name server, which starts at the first call. It knows the zones that
// are bound to the VPC, and the NLBs' names. Any other name does not exist.
func (c *Cloud) DNSAddress() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
		return "", errors.New("the cloud is closed")
	default:
	}
	if c.options.InMemory {
		return "", errors.New("a cloud in memory opens no port: use ResolveName")
	}
	if c.nameServer == nil {
		server, err := startNameServer(c)
		if err != nil {
			return "", fmt.Errorf("start the name server: %w", err)
		}
		c.nameServer = server
	}
	return c.nameServer.streams.Addr().String(), nil
}

// Resolver sends every query to DNSAddress, whatever servers the machine names.
func (c *Cloud) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		address, err := c.DNSAddress()
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
}

func startNameServer(c *Cloud) (*nameServer, error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &nameServer{cloud: c, cancel: cancel}
	err := s.listen(ctx)
	// A port that is free for TCP may be taken for UDP.
	for tries := 1; errors.Is(err, syscall.EADDRINUSE) && tries < 20; tries++ {
		err = s.listen(ctx)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	s.running.Go(s.serveDatagrams)
	s.running.Go(func() { s.serveStreams(ctx) })
	return s, nil
}

func (s *nameServer) listen(ctx context.Context) (err error) {
	var config net.ListenConfig
	if s.streams, err = config.Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	if s.datagrams, err = config.ListenPacket(ctx, "udp", s.streams.Addr().String()); err != nil {
		return errors.Join(err, s.streams.Close())
	}
	return nil
}

// stopNameServer waits for the queries that are being served, so the Cloud must not be locked.
func (c *Cloud) stopNameServer() error {
	c.mu.Lock()
	s := c.nameServer
	c.mu.Unlock()
	if s == nil {
		return nil
	}
	s.cancel()
	defer s.running.Wait()
	return errors.Join(s.datagrams.Close(), s.streams.Close())
}

func (s *nameServer) serveDatagrams() {
	query := make([]byte, math.MaxUint16)
	for {
		n, client, err := s.datagrams.ReadFrom(query)
		if err != nil {
			return
		}
		if reply, err := s.respond(query[:n], largestDatagram); err == nil {
			_, _ = s.datagrams.WriteTo(reply, client) // The client may have gone.
		}
	}
}

func (s *nameServer) serveStreams(ctx context.Context) {
	for {
		conn, err := s.streams.Accept()
		if err != nil {
			return
		}
		s.running.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			for open := true; open; {
				open = s.exchange(conn) == nil
			}
		})
	}
}

// exchange serves one query of a stream, where each message follows its length.
func (s *nameServer) exchange(conn net.Conn) error {
	var length uint16
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return err
	}
	query := make([]byte, length)
	if _, err := io.ReadFull(conn, query); err != nil {
		return err
	}
	reply, err := s.respond(query, math.MaxUint16)
	if err != nil {
		return err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	return err
}

// respond returns the reply to a query. One that would be larger than most loses its records, and is marked as truncated.
func (s *nameServer) respond(packed []byte, most int) ([]byte, error) {
	var query dnsmessage.Message
	if err := query.Unpack(packed); err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{Questions: query.Questions, Header: dnsmessage.Header{
		ID: query.ID, OpCode: query.OpCode, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true,
	}}
	if query.OpCode == 0 && len(query.Questions) == 1 && query.Questions[0].Class == dnsmessage.ClassINET {
		reply.Answers, reply.RCode = s.answersTo(query.Questions[0])
	} else {
		reply.RCode = dnsmessage.RCodeNotImplemented
	}
	whole, err := reply.Pack()
	if err != nil || len(whole) <= most {
		return whole, err
	}
	reply.Truncated, reply.Answers = true, nil
	return reply.Pack()
}

func (s *nameServer) answersTo(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	s.cloud.mu.Lock()
	defer s.cloud.mu.Unlock()
	records, exists := s.cloud.query(question.Name.String(), strings.TrimPrefix(question.Type.String(), "Type"))
	answers := each(records, func(record ZoneRecord) dnsmessage.Resource {
		header := dnsmessage.ResourceHeader{Name: wireName(record.Name), Class: dnsmessage.ClassINET, TTL: uint32(record.TTL)}
		return dnsmessage.Resource{Header: header, Body: record.wireValue()}
	})
	if !exists {
		return answers, dnsmessage.RCodeNameError
	}
	return answers, dnsmessage.RCodeSuccess
}

// wireName takes a plain name whose length has been checked.
func wireName(name string) dnsmessage.Name { return dnsmessage.MustNewName(name + ".") }

// wireValue takes a record whose value is plain, and suits its type.
func (z ZoneRecord) wireValue() dnsmessage.ResourceBody {
	switch z.Type {
	case "A":
		return &dnsmessage.AResource{A: netip.MustParseAddr(z.Value).As4()}
	case "AAAA":
		return &dnsmessage.AAAAResource{AAAA: netip.MustParseAddr(z.Value).As16()}
	case "SRV":
		value, _ := parseSRV(z.Value)
		return &dnsmessage.SRVResource{Priority: value.priority, Weight: value.weight, Port: value.port, Target: wireName(value.target)}
	case "TXT":
		return &dnsmessage.TXTResource{TXT: []string{z.Value}}
	case "MX":
		return &dnsmessage.MXResource{Pref: uint16(z.Priority), MX: wireName(z.Value)}
	case "PTR":
		return &dnsmessage.PTRResource{PTR: wireName(z.Value)}
	}
	return &dnsmessage.CNAMEResource{CNAME: wireName(z.Value)}
}
