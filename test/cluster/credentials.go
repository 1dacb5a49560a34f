package cluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
)

const (
	certFile  = "server.crt"
	keyFile   = "server.key"
	tokenFile = "tokens.csv"
	validity  = 30 * 24 * time.Hour
)

// writeCredentials chooses the API server's address, and makes its key and the administrator's token.
func (c *ControlPlane) writeCredentials() (*rest.Config, error) {
	address, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	certificate, key, err := selfSigned(netip.MustParseAddrPort(address).Addr())
	if err != nil {
		return nil, fmt.Errorf("make the API server's certificate: %w", err)
	}
	config := &rest.Config{
		Host:            "https://" + address,
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
		Proxy:           noProxy,
	}
	return config, errors.Join(
		os.WriteFile(c.path(certFile), certificate, 0o600),
		os.WriteFile(c.path(keyFile), key, 0o600),
		os.WriteFile(c.path(tokenFile), []byte(config.BearerToken+",admin,admin,system:masters\n"), 0o600),
		writeKubeconfig(c.Kubeconfig, config, config.BearerToken))
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

func selfSigned(ip netip.Addr) (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses: []net.IP{ip.AsSlice()},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(validity),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM, err
}

// WriteKubeconfig writes a file with which a program acts as a service account, which must exist.
func (c *ControlPlane) WriteKubeconfig(ctx context.Context, path, namespace, serviceAccount string) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(validity.Seconds()))}}
	issued, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, serviceAccount, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get a token for %s/%s: %w", namespace, serviceAccount, err)
	}
	return writeKubeconfig(path, c.Config, issued.Status.Token)
}

func writeKubeconfig(path string, server *rest.Config, token string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server.Host, CertificateAuthorityData: server.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
