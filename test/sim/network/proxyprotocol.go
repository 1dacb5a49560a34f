package network

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
)

const (
	proxySignature = "\r\n\r\n\x00\r\nQUIT\n"
	proxyCommand   = 0x21 // version 2, PROXY
	proxyTCP4      = 0x11
	proxyTCP6      = 0x21
)

// proxyHeader encodes a PROXY protocol v2 header.
func proxyHeader(client, front netip.AddrPort) []byte {
	family, source := byte(proxyTCP4), client.Addr()
	if front.Addr().Is6() {
		family, source = proxyTCP6, netip.AddrFrom16(source.As16())
	}
	body := append(source.AsSlice(), front.Addr().AsSlice()...)
	body = binary.BigEndian.AppendUint16(body, client.Port())
	body = binary.BigEndian.AppendUint16(body, front.Port())
	header := append([]byte(proxySignature), proxyCommand, family)
	return append(binary.BigEndian.AppendUint16(header, uint16(len(body))), body...)
}

// ReadProxyHeader consumes a PROXY protocol v2 header and returns the client that it names.
// If the stream starts otherwise, it consumes nothing and returns the zero address.
func ReadProxyHeader(stream *bufio.Reader) (netip.AddrPort, error) {
	for i := range len(proxySignature) { // byte by byte, so that a short message is not kept waiting
		start, err := stream.Peek(i + 1)
		if err != nil || start[i] != proxySignature[i] {
			return netip.AddrPort{}, err
		}
	}
	var header [16]byte
	if _, err := io.ReadFull(stream, header[:]); err != nil {
		return netip.AddrPort{}, fmt.Errorf("read the PROXY header: %w", err)
	}
	body := make([]byte, binary.BigEndian.Uint16(header[14:]))
	if _, err := io.ReadFull(stream, body); err != nil {
		return netip.AddrPort{}, fmt.Errorf("read the PROXY addresses: %w", err)
	}
	size := 4
	if header[13] == proxyTCP6 {
		size = 16
	}
	if len(body) < 2*size+4 {
		return netip.AddrPort{}, fmt.Errorf("the PROXY addresses have only %d bytes", len(body))
	}
	source, _ := netip.AddrFromSlice(body[:size])
	return netip.AddrPortFrom(source.Unmap(), binary.BigEndian.Uint16(body[2*size:])), nil
}
