package services

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// The hash of these types' JSON is stored in the record. Any change to them makes every Service look edited after an upgrade,
// which ends adoptions and overrides the drift policy. A field may only be added if it is omitted when empty.
type (
	storedBalancer struct {
		ReuseID          string            `json:"reuse,omitempty"`
		OwnsListeners    bool              `json:"ownsListeners,omitempty"`
		Instance         setting.Settings  `json:"instance,omitempty"`
		Tags             map[string]string `json:"tags,omitempty"`
		Listeners        []storedListener  `json:"listeners,omitempty"`
		Groups           []storedGroup     `json:"groups,omitempty"`
		SourceRanges     []netip.Prefix    `json:"sourceRanges,omitempty"`
		KeepFirewall     bool              `json:"keepFirewall,omitempty"`
		Address          string            `json:"address,omitempty"`
		UsesSecret       bool              `json:"usesSecret,omitempty"`
		KeyPair          *storedKeyPair    `json:"keyPair,omitempty"`
		SuspendResets    bool              `json:"suspendResets,omitempty"`
		Further          []storedSecret    `json:"further,omitempty"`
		FurtherAddresses []string          `json:"furtherAddresses,omitempty"`
	}
	storedListener struct {
		Port         storedPort       `json:"port"`
		Description  string           `json:"description"`
		Group        int              `json:"group"`
		RedirectTo   int32            `json:"redirectTo,omitempty"`
		Settings     setting.Settings `json:"settings,omitempty"`
		CheckFollows int32            `json:"checkFollows,omitempty"`
		Own          []setting.Key    `json:"own,omitempty"`
		Secrets      []storedSecret   `json:"secrets,omitempty"`
	}
	storedPort struct {
		Protocol    setting.Protocol
		Number, End int32
	}
	storedGroup struct {
		Name      string           `json:"name"`
		SharedID  string           `json:"sharedID,omitempty"`
		Protocol  setting.Protocol `json:"protocol,omitempty"`
		AnyPort   bool             `json:"anyPort,omitempty"`
		DualStack bool             `json:"dualStack,omitempty"`
		Affinity  bool             `json:"affinity,omitempty"`
		Settings  setting.Settings `json:"settings,omitempty"`
		Own       []setting.Key    `json:"own,omitempty"`
	}
	storedKeyPair struct {
		Fingerprint string `json:"fingerprint"`
	}
	storedSecret struct {
		Name        string `json:"name"`
		Fingerprint string `json:"fingerprint"`
	}
)

// revision stands for the configuration. Retired settings count, so that the upgrade which retired them is no edit.
func (b *builder) revision() string {
	// The first release did not know this annotation, and suspended resets for it.
	onceUnknown := b.Values.Has(annotation.GracefulShutdown) || b.unreadable(annotation.GracefulShutdown)
	stored := storedBalancer{ReuseID: b.ReuseID, OwnsListeners: b.OwnsListeners, Instance: b.Instance, Tags: b.Tags,
		SourceRanges: b.SourceRanges, KeepFirewall: b.KeepFirewall, Address: b.Address, UsesSecret: b.UsesSecret,
		SuspendResets: b.SuspendResets || onceUnknown, Further: storedSecrets(b.FurtherSecrets), FurtherAddresses: b.FurtherAddresses}
	if b.KeyPair != nil {
		stored.KeyPair = &storedKeyPair{b.KeyPair.Fingerprint}
	}
	for _, l := range b.Listeners {
		stored.Listeners = append(stored.Listeners, storedListener{Port: storedPort(l.Port), Description: l.Description, Group: l.Set,
			RedirectTo: l.RedirectTo, Settings: l.Retired.With(l.Settings), CheckFollows: l.CheckFollows, Own: b.ownKeys(l.Particulars),
			Secrets: storedSecrets(l.Secrets)})
	}
	for _, set := range b.Sets {
		stored.Groups = append(stored.Groups, storedGroup{Name: set.Name, SharedID: set.SharedID, Protocol: set.Protocol,
			AnyPort: set.AnyPort, DualStack: set.DualStack, Affinity: set.Affinity, Settings: set.Retired.With(set.Settings),
			Own: b.ownKeys(set.Particulars)})
	}
	return digest(stored)
}

func storedSecrets(secrets []model.Secret) (stored []storedSecret) {
	for _, secret := range secrets {
		stored = append(stored, storedSecret{secret.Name, cmp.Or(secret.KeyPair, &model.KeyPair{}).Fingerprint})
	}
	return stored
}

// ownKeys lists the settings that a port has for itself. Those that only wait count, so that the end of their wait is an edit.
func (b *builder) ownKeys(particulars model.Particulars) []setting.Key {
	return lists.Union(particulars.Own, lists.Only(b.notedAt(particulars.Place), particulars.Withholds))
}

// hasRetired reports whether the revision counts settings that are not asked for.
func (s *State) hasRetired() bool {
	return slices.ContainsFunc(s.Listeners, func(l model.WantedListener) bool { return len(l.Retired) > 0 }) ||
		slices.ContainsFunc(s.Sets, func(set model.BackendSet) bool { return len(set.Retired) > 0 })
}

func digest(value any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // Plain data always encodes.
	return hex.EncodeToString(hash.Sum(nil)[:12])
}
