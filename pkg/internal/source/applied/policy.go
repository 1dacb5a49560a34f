package applied

// PolicyNotes are what the operator's policies have settled for a Service. They let it go on as it is when a policy changes.
// They are kept only in the status, which the Service's owner cannot write.
type PolicyNotes struct {
	// Enforced and Defaults have the values in force, by annotation, of those keys whose change could interrupt the Service.
	Enforced map[string]string `json:"enforced,omitempty"`
	Defaults map[string]string `json:"defaults,omitempty"`
	// Overruled has a digest of what the Service itself said where an enforced value took its place.
	Overruled map[string]string `json:"overruled,omitempty"`
	// Reuses lists the instance and the server groups that it was allowed to name, or that it named before there was a limit.
	Reuses []string `json:"reuses,omitempty"`
}

// IsZero reports whether there is nothing to store.
func (n PolicyNotes) IsZero() bool { return len(n.Enforced)+len(n.Defaults)+len(n.Reuses) == 0 }
