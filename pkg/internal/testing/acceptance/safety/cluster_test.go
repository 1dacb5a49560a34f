package safety

import (
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// issue puts a new certificate into the Secret web-tls, and returns it.
func (b bench) issue() string {
	b.t.Helper()
	chain, key, err := sim.SelfSigned(time.Now().AddDate(0, 3, 0), "example.com")
	b.Must(err)
	secret := &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "web-tls"},
		Type:       v1.SecretTypeTLS,
		Data:       map[string][]byte{v1.TLSCertKey: []byte(chain), v1.TLSPrivateKeyKey: []byte(key)},
	}
	secrets := b.Client.CoreV1().Secrets("default")
	_, err = secrets.Update(b.t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(b.t.Context(), secret, metav1.CreateOptions{})
	}
	b.Must(err)
	b.rest()
	return chain
}

// unready is an endpoint whose pod is starting, or has stopped being ready.
func unready(endpoint discoveryv1.Endpoint) discoveryv1.Endpoint {
	endpoint.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false), Terminating: new(false)}
	return endpoint
}

func (b bench) deleteNode(name string) {
	b.t.Helper()
	b.Must(b.Client.CoreV1().Nodes().Delete(b.t.Context(), name, metav1.DeleteOptions{}))
	b.Settle()
}
