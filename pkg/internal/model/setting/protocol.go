package setting

// Protocol is the protocol of a listener.
type Protocol string

// The protocols.
const (
	TCP    Protocol = "TCP"
	UDP    Protocol = "UDP"
	HTTP   Protocol = "HTTP"
	HTTPS  Protocol = "HTTPS"
	TCPSSL Protocol = "TCPSSL"
)

// Transport is the protocol that a listener is reached by: TCP or UDP.
func (p Protocol) Transport() Protocol {
	if p == UDP {
		return UDP
	}
	return TCP
}

// EndsTLS reports whether a listener needs a certificate.
func (p Protocol) EndsTLS() bool { return p == HTTPS || p == TCPSSL }
