package network

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

var errNoCertificate = errors.New("the listener has no certificate")

// tlsConfig follows the listener's settings from one handshake to the next.
func (f *frontend) tlsConfig() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		settings := f.config.Load().TLS
		if settings == nil {
			return nil, errNoCertificate
		}
		config := &tls.Config{
			Certificates: []tls.Certificate{settings.certificateFor(strings.ToLower(hello.ServerName))},
			MinVersion:   settings.MinVersion,
			MaxVersion:   settings.MaxVersion,
			NextProtos:   settings.ALPN,
			ClientCAs:    settings.ClientCAs,
		}
		if settings.ClientCAs != nil {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		return config, nil
	}}
}

func (t *TLS) certificateFor(name string) tls.Certificate {
	_, parent, _ := strings.Cut(name, ".")
	for _, key := range []string{name, "*." + parent} {
		if certificate, ok := t.ByDomain[key]; ok {
			return certificate
		}
	}
	return t.Certificate
}

// authority signs the certificates of one Network.
type authority struct {
	certificate tls.Certificate
}

func newAuthority() (*authority, error) {
	certificate, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "simulated network"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	return &authority{certificate}, err
}

// sign makes a key and its certificate, self-signed if there is no issuer.
func sign(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("generate a key: %w", err)
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("sign a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// IssueCertificate makes a certificate, for servers and clients, that RootCAs trusts.
// The hosts are DNS names or IP addresses.
func (n *Network) IssueCertificate(commonName string, hosts ...string) (tls.Certificate, error) {
	ca, err := n.authority()
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, &ca.certificate)
}

// RootCAs holds the issuer of IssueCertificate.
func (n *Network) RootCAs() (*x509.CertPool, error) {
	ca, err := n.authority()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.certificate.Leaf)
	return roots, nil
}
