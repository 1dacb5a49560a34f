package model

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// KeyPair is a certificate chain with its key, in PEM.
type KeyPair struct {
	Fingerprint string
	Expires     time.Time `json:"-"`
	Chain, Key  string    `json:"-"`
	// Names are the DNS names that it is for, in lower case.
	Names []string `json:"-"`
}

// String keeps the key out of anything that is printed.
func (k KeyPair) String() string { return "certificate " + k.Fingerprint }

// Secret is where a certificate comes from. KeyPair is nil while it is broken.
type Secret struct {
	Name    string
	KeyPair *KeyPair
}

// markSeparator stands between the fingerprint and the mark in the name of an upload.
const markSeparator = "_"

// Mark stands for the Secret in the names of its uploads. It is short, as a store takes names of up to 63 characters.
func (s Secret) Mark() string {
	sum := sha256.Sum256([]byte(s.Name))
	return hex.EncodeToString(sum[:4])
}

// FurtherName is the name of the Secret's upload as a further certificate. The mark tells whose it is once the Secret is
// renewed or broken. It also makes this another upload than the default one, as a listener may not take one in both roles.
func (s Secret) FurtherName(owner Owner) string {
	return owner.CertificatePrefix() + s.KeyPair.Fingerprint + markSeparator + s.Mark()
}

// Certificate is a certificate that we uploaded from a Secret.
type Certificate struct {
	ID, Name string
	// Inherited is set if it was uploaded for a former owner.
	Inherited bool
	// Expires is zero if it is not known.
	Expires time.Time
	Expired bool
	// Names are the DNS names that it is for, in lower case. They are empty if the store does not tell them.
	Names []string
}

// Mark is that of the Secret. It is empty unless this was uploaded as a further certificate.
func (c Certificate) Mark() string {
	_, mark, _ := strings.Cut(c.Name, markSeparator)
	return mark
}

// Further is a certificate that a listener has beside its default one. Domain is empty where the cloud goes by its names.
type Further struct{ Domain, ID string }

// Covers reports whether a name of a certificate, which may be a wildcard, is good for a domain.
func Covers(name, domain string) bool {
	_, parent, _ := strings.Cut(domain, ".")
	return name == domain || name == "*."+parent
}

// AnyCovers is Covers for all names of a certificate.
func AnyCovers(names []string, domain string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return Covers(name, domain) })
}

// SharedNames lists the names that two certificates are both good for.
func SharedNames(a, b []string) []string {
	return slices.DeleteFunc(slices.Concat(a, b), func(name string) bool { return !AnyCovers(a, name) || !AnyCovers(b, name) })
}

// FurtherKeys lists the settings that hold such certificates. A kind of balancer has one of them.
func FurtherKeys() []setting.Key {
	return []setting.Key{setting.DomainExtensions, setting.AdditionalCertIDs}
}

// FurtherIn reads the further certificates of a listener's settings.
func FurtherIn(settings setting.Settings) []Further {
	var all []Further
	for _, item := range settings.List(setting.DomainExtensions) {
		domain, id, _ := strings.Cut(item, ":")
		all = append(all, Further{Domain: domain, ID: id})
	}
	for _, id := range settings.List(setting.AdditionalCertIDs) {
		all = append(all, Further{ID: id})
	}
	return all
}

// FurtherValue is the canonical form of further certificates.
func FurtherValue(all []Further) string {
	items := make([]string, len(all))
	for i, further := range all {
		items[i] = strings.TrimPrefix(further.Domain+":"+further.ID, ":")
	}
	return setting.Set(items)
}

// CertificatesIn lists the ids of all server certificates in a listener's settings.
func CertificatesIn(settings setting.Settings) []string {
	ids := settings.List(setting.CertID)
	for _, further := range FurtherIn(settings) {
		ids = append(ids, further.ID)
	}
	return ids
}

// Presents reports whether a listener has a certificate, in any role.
func (l Listener) Presents(id string) bool { return slices.Contains(CertificatesIn(l.Settings), id) }

// Secrets lists those of the balancer, and those that listeners have for themselves.
func (b *Balancer) Secrets() []Secret {
	var all []Secret
	if b.UsesSecret {
		all = append([]Secret{{Name: b.SecretName, KeyPair: b.KeyPair}}, b.FurtherSecrets...)
	}
	for _, listener := range b.Listeners {
		all = append(all, listener.Secrets...)
	}
	return all
}

// HasSecrets reports whether any listener takes its certificates from Secrets.
func (b *Balancer) HasSecrets() bool { return len(b.Secrets()) > 0 }

// HasFurtherSecrets reports whether any listener takes more than one.
func (b *Balancer) HasFurtherSecrets() bool {
	return len(b.FurtherSecrets) > 0 || slices.ContainsFunc(b.Listeners, func(l WantedListener) bool { return len(l.Secrets) > 1 })
}

// HasKeyPair reports whether any of the owner's Secrets holds a certificate.
func (b *Balancer) HasKeyPair() bool {
	return slices.ContainsFunc(b.Secrets(), func(s Secret) bool { return s.KeyPair != nil })
}

// FirstExpiry is when the first certificate expires that the owner has uploaded or serves. It is zero if that is unknown.
func (o *Observed) FirstExpiry(owner Owner) (first time.Time) {
	for _, listener := range o.Listeners {
		for _, id := range CertificatesIn(listener.Settings) {
			var expiry time.Time
			if upload := o.Certificate(id); upload != nil {
				expiry = upload.Expires
			} else if owner.Owns(listener.Description) {
				expiry = o.Expiries[id]
			}
			if !expiry.IsZero() && (first.IsZero() || expiry.Before(first)) {
				first = expiry
			}
		}
	}
	return first
}
