package annotation

// The keys that select and weigh backends.
const (
	BackendType        Key = "service.beta.kubernetes.io/backend-type"
	ServerGroupType    Key = "server-group-type"
	BackendLabel       Key = "backend-label"
	RemoveUnscheduled  Key = "remove-unscheduled-backend"
	BackendIPVersion   Key = "backend-ip-version"
	VGroupPort         Key = "vgroup-port"
	Weight             Key = "weight"
	DefaultWeight      Key = "default-weight"
	IgnoreWeightUpdate Key = "ignore-weight-update"
	GracefulShutdown   Key = "graceful-shutdown"
)

// The keys that only this controller knows.
const (
	KindKey     Key = OwnPrefix + "kind"
	IPMode      Key = OwnPrefix + "ip-mode"
	TLSSecret   Key = OwnPrefix + "tls-secret"
	GateMode    Key = OwnPrefix + "readiness-gate"
	DrainTime   Key = OwnPrefix + "drain-time"
	DriftPolicy Key = OwnPrefix + "drift-policy"
	Paused      Key = OwnPrefix + "paused"
	Adoption    Key = OwnPrefix + "adoption"
	Recreate    Key = OwnPrefix + "recreate"
)

// Record is the annotation in which the controller notes what it applied. It is not a setting.
const Record = OwnPrefix + "applied"

func backendRows() []Row {
	reused := []Need{{Key: ID}}
	weight := number(0, 100, "")
	return []Row{
		guarding(both(BackendType, "Whether pods (eni) or nodes (ecs) are the backends. By default as the cluster is configured.",
			Rule{Scope: Backends, Type: oneOf("eni", "ecs"), Change: Replaces, Removal: Reset, official: exactly("eni", "eni", "ecs")})),
		{Key: ServerGroupType, Help: "Whether backends are registered by instance and interface, or by address.", Guards: true,
			NLB: &Rule{Scope: Group, Type: oneOf("Instance", "Ip"), Default: "Instance", Change: Replaces, Removal: Reset, Param: "ServerGroupType"}},
		guarding(both(BackendLabel, "Uses only nodes that have all these labels.",
			Rule{Scope: Backends, Type: labelSelector(), Removal: Reset})),
		both(RemoveUnscheduled, "Takes cordoned nodes out.",
			Rule{Scope: Backends, Type: onOff(), Default: Off, Removal: Reset, official: exactly(On, On, Off)}),
		{Key: BackendIPVersion, Help: "The address family of pod backends. IPv6 needs the feature gate IPv6DualStack and an instance with IPv6.",
			CLB: &Rule{Scope: Backends, Type: oneOf("ipv4", "ipv6"), Default: "ipv4", Removal: Reset, official: anyCase("ipv4", "ipv6")},
			NLB: &Rule{Scope: Backends, Type: oneOf("ipv4", "ipv6", "DualStack"), Default: "ipv4", Change: Replaces, Removal: Reset, official: anyCase("ipv4", "ipv6", "DualStack")}},
		{Key: VGroupPort, Help: "Puts a port's backends into an existing server group, which other Services and clusters may share.", Guards: true,
			CLB: &Rule{Scope: Backends, Type: perPort("groupId:port", id("rsp")), Removal: Reset, Needs: reused},
			NLB: &Rule{Scope: Backends, Type: perPort("groupId:port", id("sgp")), Removal: Reset, Needs: reused}},
		guarding(both(Weight, "The Service's share of a shared group, spread over its backends. 0 takes it out of rotation.",
			Rule{Scope: Backends, Type: weight, Removal: Reset, Needs: []Need{{Key: ID}, {Key: VGroupPort}}})),
		both(DefaultWeight, "The weight of each backend. Under the Local policy a node weighs as much as it has pods.",
			Rule{Scope: Backends, Type: weight, Default: "100", Removal: Reset}),
		both(IgnoreWeightUpdate, "Leaves the weights of registered backends as they are.",
			Rule{Scope: Backends, Type: onOff(), Default: Off, Removal: Reset, official: onlyOn()}),
		both(GracefulShutdown, "Keeps terminating pods at weight 0 while they serve. That happens in any case where weights count, so it cannot be turned off.",
			Rule{Scope: Backends, Type: boolean(), Default: On, Removal: Reset}),
	}
}

func ownRows() []Row {
	own := func(key Key, help string, t Type) Row {
		return both(key, help, Rule{Scope: Service, Type: t, Removal: Reset})
	}
	return []Row{
		both(KindKey, "The kind for a new Service without a class. By default defaultLoadBalancerKind of the cloud config.",
			Rule{Scope: Service, Type: oneOf("clb", "nlb"), Change: CreateOnly}),
		{Key: IPMode, Help: "Whether calls from inside the cluster go through the balancer (Proxy) or may skip it (VIP). By default Proxy with HTTP, HTTPS or the PROXY protocol.",
			CLB: &Rule{Scope: Service, Type: oneOf("VIP", "Proxy"), Removal: Reset}},
		both(TLSSecret, "Takes the certificate from this TLS Secret in the Service's namespace, in place of cert-id. Needs --enable-tls-secrets.",
			Rule{Scope: Service, Type: lowerCase(matching("the name of a Secret in the Service's namespace", `[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?`))}),
		own(GateMode, "When a pod's readiness gate opens: once the balancer finds it healthy, or once it is registered. By default --readiness-gate.", oneOf("healthy", "registered")),
		both(DrainTime, "How long an OpenKruise hook holds a pod after its last new connection, for the open ones to end.",
			Rule{Scope: Service, Type: seconds(0, 3600), Default: "30", Removal: Reset}),
		own(DriftPolicy, "Whether the audit repairs edits made from outside or only reports them. By default --drift-policy.", oneOf("repair", "report")),
		guarding(own(Paused, "Stops every cloud write for this Service, deletion included.", onOff())),
		own(Adoption, "With complete, an adopted Service gets all the behaviour that the official controller lacked. With conservative, stated before the takeover, its source ranges are not enforced either. By default --adoption.", oneOf("conservative", "complete")),
		own(Recreate, "Allows a lost instance to be replaced by a new one, with a new address.", matching("the id or address of the lost instance", `[!-~]{1,253}`)),
	}
}
