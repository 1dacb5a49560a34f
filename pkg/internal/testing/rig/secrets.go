package rig

import (
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// KeyPair is a certificate and its private key, both as PEM.
type KeyPair struct {
	Chain, Key string
	Expires    time.Time
}

// NewKeyPair makes a self-signed certificate that is valid for so long from now.
func (r *Rig) NewKeyPair(domain string, life time.Duration) KeyPair {
	r.T.Helper()
	expires := time.Now().Add(life)
	chain, key, err := sim.SelfSigned(expires, domain)
	r.Must(err)
	return KeyPair{Chain: chain, Key: key, Expires: expires}
}

// SetSecret creates or replaces a TLS Secret.
func (r *Rig) SetSecret(namespace, name string, pair KeyPair) {
	r.T.Helper()
	secret := &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Type:       v1.SecretTypeTLS,
		Data:       map[string][]byte{v1.TLSCertKey: []byte(pair.Chain), v1.TLSPrivateKeyKey: []byte(pair.Key)},
	}
	secrets := r.Client.CoreV1().Secrets(namespace)
	_, err := secrets.Update(r.T.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(r.T.Context(), secret, metav1.CreateOptions{})
	}
	r.Must(err)
	r.Settle()
}

// IssueSecret puts a new certificate for example.com into the Secret default/web-tls.
func (r *Rig) IssueSecret(life time.Duration) KeyPair {
	r.T.Helper()
	pair := r.NewKeyPair("example.com", life)
	r.SetSecret("default", "web-tls", pair)
	return pair
}
