package model

// Owner is the object that a balancer serves, as cloud resources name it.
type Owner struct {
	// Kind is that of the object in Kubernetes. Messages call the owner by it.
	Kind                       string
	Namespace, Name, ClusterID string
	// DefaultName is made from the object's UID. It is the default name of the instance, and the value of the owner tag.
	DefaultName string
	Naming      Naming
}

// Naming is how one kind of owner marks its resources. Each kind has a scheme of its own,
// so that two objects of different kinds and one name do not claim the same listener.
type Naming interface {
	// Parse returns the owner that a name or description points to. It has no DefaultName.
	Parse(text string) (Owner, bool)
	// Owns reports whether a name or description is the owner's, whole or shortened.
	Owns(owner Owner, text string) bool
	// Shorten returns the short form of a name that is longer than a limit, and any other text as it is.
	Shorten(text string, limit int) string
	// IsDefaultName reports whether a name could be the DefaultName of some owner.
	IsDefaultName(name string) bool
	// Tags are those of everything that is created for the owner.
	Tags(owner Owner) map[string]string
	// FirewallMarks are the description and the tags of a firewall that is attached to a whole instance.
	FirewallMarks(owner Owner) (description string, tags map[string]string)
}

func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// Owns reports whether a name or description is the owner's.
func (o Owner) Owns(text string) bool { return o.Naming.Owns(o, text) }

// OwnsListener reports whether a listener was made for the owner.
func (o Owner) OwnsListener(listener Listener) bool { return o.Owns(listener.Description) }

// OwnsMember reports whether a member was added for the owner.
func (o Owner) OwnsMember(member Member) bool { return o.Owns(member.Description) }

// OwnsGroup reports whether a group was made for the owner, or was left to it.
func (o Owner) OwnsGroup(group Group) bool {
	if group.Inherited {
		return true
	}
	if tag, tagged := group.Tags[OwnerTag]; tagged {
		return tag == o.DefaultName
	}
	return o.Owns(group.Name)
}

// Tags are those of everything that is created for the owner.
func (o Owner) Tags() map[string]string { return o.Naming.Tags(o) }

// CertificatePrefix starts the name of every certificate that is uploaded for the owner.
func (o Owner) CertificatePrefix() string { return "k8s-" + o.DefaultName + "-" }
