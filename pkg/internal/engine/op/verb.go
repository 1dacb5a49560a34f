package op

import "slices"

// Verb says what an operation does, in the words of plans and logs.
type Verb string

// The verbs.
const (
	VerbCreateInstance    Verb = "create instance"
	VerbAwaitInstance     Verb = "wait for instance"
	VerbUpdateInstance    Verb = "update instance"
	VerbProtectInstance   Verb = "protect instance"
	VerbUnprotectInstance Verb = "unprotect instance"
	VerbTagInstance       Verb = "tag instance"
	VerbUntagInstance     Verb = "untag instance"
	VerbDeleteInstance    Verb = "delete instance"

	VerbCreateGroup   Verb = "create server group"
	VerbUpdateGroup   Verb = "update server group"
	VerbTagGroup      Verb = "tag server group"
	VerbUntagGroup    Verb = "untag server group"
	VerbDeleteGroup   Verb = "delete server group"
	VerbAddMembers    Verb = "add backends"
	VerbUpdateMembers Verb = "update backends"
	VerbRemoveMembers Verb = "remove backends"

	VerbVerifyListener Verb = "verify listener"
	VerbCreateListener Verb = "create listener"
	VerbUpdateListener Verb = "update listener"
	VerbStartListener  Verb = "start listener"
	VerbDeleteListener Verb = "delete listener"

	VerbCreateFirewall Verb = "create firewall"
	VerbAddSources     Verb = "add source rules"
	VerbRemoveSources  Verb = "remove source rules"
	VerbDeleteFirewall Verb = "delete firewall"

	VerbBindAddress       Verb = "bind elastic IP"
	VerbUnbindAddress     Verb = "unbind elastic IP"
	VerbUploadCertificate Verb = "upload certificate"
	VerbDeleteCertificate Verb = "delete certificate"

	VerbFail Verb = "fail"
)

// Writes reports whether the operation changes the cloud.
func (v Verb) Writes() bool {
	return v != VerbAwaitInstance && v != VerbVerifyListener && v != VerbFail
}

// OnMembers reports whether the operation changes only the members of a group.
func (v Verb) OnMembers() bool {
	return v == VerbAddMembers || v == VerbUpdateMembers || v == VerbRemoveMembers
}

// Configures reports whether the operation changes more than members.
func (v Verb) Configures() bool { return v.Writes() && !v.OnMembers() }

// MayDuplicate reports whether repeating the operation could make a second resource. A port takes only one listener.
func (v Verb) MayDuplicate() bool {
	return v == VerbCreateInstance || v == VerbCreateGroup || v == VerbCreateFirewall || v == VerbUploadCertificate
}

// Deletes reports whether the operation deletes a resource.
func (v Verb) Deletes() bool {
	return slices.Contains([]Verb{VerbDeleteInstance, VerbDeleteGroup, VerbDeleteListener, VerbDeleteFirewall, VerbDeleteCertificate}, v)
}

// Removes reports whether the operation takes something away.
func (v Verb) Removes() bool { return v.Deletes() || v == VerbRemoveMembers || v == VerbRemoveSources }

// either picks the verb of an operation that can be turned around.
func either(remove bool, removing, adding Verb) Verb {
	if remove {
		return removing
	}
	return adding
}
