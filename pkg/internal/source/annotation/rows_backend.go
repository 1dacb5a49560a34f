package annotation

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"

// The keys that select and weigh backends.
const (
	BackendType        setting.Key = "service.beta.kubernetes.io/backend-type"
	BackendLabel       setting.Key = "backend-label"
	RemoveUnscheduled  setting.Key = "remove-unscheduled-backend"
	BackendIPVersion   setting.Key = "backend-ip-version"
	VGroupPort         setting.Key = "vgroup-port"
	Weight             setting.Key = "weight"
	DefaultWeight      setting.Key = "default-weight"
	IgnoreWeightUpdate setting.Key = "ignore-weight-update"
	GracefulShutdown   setting.Key = "graceful-shutdown"
)

// The keys that only this controller knows.
const (
	KindKey     setting.Key = OwnPrefix + "kind"
	IPMode      setting.Key = OwnPrefix + "ip-mode"
	TLSSecret   setting.Key = OwnPrefix + "tls-secret"
	GateMode    setting.Key = OwnPrefix + "readiness-gate"
	DrainTime   setting.Key = OwnPrefix + "drain-time"
	DriftPolicy setting.Key = OwnPrefix + "drift-policy"
	Paused      setting.Key = OwnPrefix + "paused"
	Adoption    setting.Key = OwnPrefix + "adoption"
	Recreate    setting.Key = OwnPrefix + "recreate"
	Reclaim     setting.Key = OwnPrefix + "reclaim"
)

// Record is the annotation in which the controller notes what it applied. It is not a setting.
const Record = OwnPrefix + "applied"

func backendRows() []Row {
	reused := []setting.Need{{Key: ID}}
	weight := number(0, 100, "")
	return []Row{
		critical(both(BackendType, "Whether pods (eni) or nodes (ecs) are the backends. By default as the cluster is configured.",
			setting.Rule{Scope: Backends, Type: oneOf("eni", "ecs"),
				Change: setting.Replaces, Removal: setting.Reset, Official: exactly("eni", "eni", "ecs")})),
		{Key: setting.ServerGroupType, Critical: true, Help: "Whether backends are registered by instance and interface, or by address.",
			NLB: &setting.Rule{Scope: setting.Group, Type: oneOf("Instance", "Ip"), Default: "Instance",
				Change: setting.Replaces, Removal: setting.Reset, Param: "ServerGroupType"}},
		critical(both(BackendLabel, "Uses only nodes that have all these labels.",
			setting.Rule{Scope: Backends, Type: labelSelector(), Removal: setting.Reset})),
		both(RemoveUnscheduled, "Takes cordoned nodes out.",
			setting.Rule{Scope: Backends, Type: onOff(), Default: setting.Off,
				Removal: setting.Reset, Official: exactly(setting.On, setting.On, setting.Off)}),
		{Key: BackendIPVersion,
			Help: "The address family of pod backends. IPv6 needs the feature gate IPv6DualStack and an instance with IPv6.",
			CLB: &setting.Rule{Scope: Backends, Type: oneOf("ipv4", "ipv6"), Default: "ipv4",
				Removal: setting.Reset, Official: anyCase("ipv4", "ipv6")},
			NLB: &setting.Rule{Scope: Backends, Type: oneOf("ipv4", "ipv6", "DualStack"), Default: "ipv4",
				Change: setting.Replaces, Removal: setting.Reset, Official: anyCase("ipv4", "ipv6", "DualStack")}},
		{Key: VGroupPort, Critical: true,
			Help: "Puts a port's backends into an existing server group, which other Services and clusters may share.",
			CLB:  &setting.Rule{Scope: Backends, Type: perPort("groupId:port", id("rsp")), Removal: setting.Reset, Needs: reused},
			NLB:  &setting.Rule{Scope: Backends, Type: perPort("groupId:port", id("sgp")), Removal: setting.Reset, Needs: reused}},
		critical(both(Weight, "The Service's share of a shared group, spread over its backends. 0 takes it out of rotation.",
			setting.Rule{Scope: Backends, Type: weight, Removal: setting.Reset, Needs: []setting.Need{{Key: ID}, {Key: VGroupPort}}})),
		both(DefaultWeight, "The weight of each backend. Under the Local policy a node weighs as much as it has pods.",
			setting.Rule{Scope: Backends, Type: weight, Default: "100", Removal: setting.Reset}),
		both(IgnoreWeightUpdate, "Leaves the weights of registered backends as they are.",
			setting.Rule{Scope: Backends, Type: onOff(), Default: setting.Off, Removal: setting.Reset, Official: onlyOn()}),
		both(GracefulShutdown, "Keeps terminating pods at weight 0 while they serve. "+
			"That happens in any case where weights count, so it cannot be turned off.",
			setting.Rule{Scope: Backends, Type: boolean(), Default: setting.On, Removal: setting.Reset}),
	}
}

func ownRows() []Row {
	own := func(key setting.Key, help string, t setting.Type) Row {
		return both(key, help, setting.Rule{Scope: Service, Type: t, Removal: setting.Reset})
	}
	return []Row{
		both(KindKey, "The kind for a new Service without a class. By default defaultLoadBalancerKind of the cloud config.",
			setting.Rule{Scope: Service, Type: oneOf("clb", "nlb"), Change: setting.CreateOnly}),
		{Key: IPMode,
			Help: "Whether calls from inside the cluster go through the balancer (Proxy) or may skip it (VIP). " +
				"By default Proxy with HTTP, HTTPS or the PROXY protocol.",
			CLB: &setting.Rule{Scope: Service, Type: oneOf("VIP", "Proxy"), Removal: setting.Reset}},
		both(TLSSecret, "Takes the certificates from these TLS Secrets, in place of cert-id. "+
			"The first is the default, and clients choose the others by server name. Needs --enable-tls-secrets.",
			setting.Rule{Scope: Service, Type: secretNames()}),
		own(GateMode, "When a pod's readiness gate opens: once the balancer finds it healthy, or once it is registered. "+
			"By default --readiness-gate.",
			oneOf("healthy", "registered")),
		both(DrainTime, "How long an OpenKruise hook holds a pod after its last new connection, for the open ones to end.",
			setting.Rule{Scope: Service, Type: seconds(0, 3600), Default: "30", Removal: setting.Reset}),
		own(DriftPolicy, "Whether the audit repairs edits made from outside or only reports them. By default --drift-policy.",
			oneOf("repair", "report")),
		critical(own(Paused, "Stops every cloud write for this Service, deletion included.", onOff())),
		own(Adoption, "With complete, an adopted Service gets all the behaviour that the official controller lacked. "+
			"With conservative, stated before the takeover, its source ranges are not enforced either. By default --adoption.",
			oneOf("conservative", "complete")),
		own(Recreate, "Allows a new instance, with a new address, in place of a lost one or of the one that a restored Service had.",
			listOf(matching("ids or addresses of such instances", `[!-~]{1,253}`))),
		critical(own(Reclaim, "Makes an instance the Service's own again, with its address: "+
			"one whose Service of this namespace is gone, or a preserved one.", reclaimed())),
	}
}
