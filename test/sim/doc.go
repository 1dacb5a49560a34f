// Package sim is a simulated Alibaba Cloud account for tests: one HTTP server
// that speaks the RPC protocol of SLB, NLB, VPC, ECS, CAS, PrivateZone and STS,
// and serves instance metadata. It shares no code with the controller.
//
// # Starting
//
//	cloud := sim.Start(t, sim.Options{})
//	node := cloud.AddInstance(sim.Instance{Name: "node-0"})
//	cmd.Env = append(cmd.Env, cloud.Env()...) // every endpoint variable
//
// The account starts in [Region] with one VPC, its route table, two vSwitches,
// the empty zone [PrivateZoneID], the key [AccessKeyID] and the role [RoleARN].
// The Add methods seed more. They fill in what is left empty and return the
// result, and they panic when given an ID that does not exist, since that is a
// bug in the test.
//
// # Strictness
//
// Signatures (V2 and V3), nonces and token expiry are verified. Unknown
// parameters are refused, and so are real ones that are not simulated, so that
// no filter is silently ignored. Ranges, lengths, character sets, batch and page
// sizes, quotas and client tokens follow the vendor's documentation. An empty
// filter is no filter. Nothing here was compared with a live account.
//
// A write is refused with its product's busy code:
//   - while another write call on the same CLB, NLB or VPC is being served;
//   - while a job runs on the NLB server group or listener that it changes;
//   - while its NLB is provisioning or runs an instance-level job;
//   - while an entry of its route table is Pending.
//
// A job takes effect when it ends. [Options] and [Cloud.Configure] set timing,
// rate limits, quotas and the lenient mode. [Quick] and [Slow] are the timings
// of the benchmark.
//
// Where the vendor's sources are silent, [Answers] has a switch for each
// question. [Harsh] takes the worse answer to all of them.
//
// # Acting and looking
//
//   - [Cloud.Console] edits the account as a person would.
//   - [Cloud.Snapshot], [Cloud.CLBs], [Cloud.NLBs] and their kin return copies of
//     the state; [Cloud.Leftovers] lists what API callers created and left.
//   - [Cloud.Calls] and [Cloud.Count] show the calls; [Options.LogDir] logs them.
//   - [Cloud.Inject] adds a [Fault]; [Cloud.SetOutage], [Cloud.SetMetadataOutage],
//     [Cloud.SetPolicy] and [Cloud.RevokeAccessKey] take things away.
//   - [Cloud.OnChange] checks an invariant after every change.
//
// For example, to lose the reply to the first creation and see that no second
// instance is made:
//
//	cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1, LoseReply: true})
//	...
//	if n := len(cloud.CLBs()); n != 1 { ... }
//
// # Traffic
//
// With [Options.Network], balancers get 127.x addresses and forward real
// connections, and the health calls report real probes. Send traffic with the
// Network's Dial or HTTPClient, which know the NLBs' DNS names, as [Cloud.Resolve]
// does. Without a network, addresses are only
// numbers, and a backend is healthy while its server runs, unless
// [Cloud.SetHealth] says otherwise.
//
// # Names
//
// The private zones that are bound to the default VPC answer queries, at once
// even while reads lag. [Cloud.ResolveName] asks without a socket, and
// [Cloud.WatchName] keeps every answer that a name has had. [Cloud.Resolver] and
// [Cloud.DNSAddress] speak real DNS on loopback. No query is ever forwarded.
package sim
