// Package world runs the real controller binary between a real control plane (package cluster) and a simulated cloud
// (package sim) whose balancers carry real traffic (package network).
//
// A test package keeps one [Pool] (test/e2e has it as "worlds") and takes a fresh [World] for each test:
//
//	func TestScheduler(t *testing.T) {
//		t.Parallel()
//		w := worlds.New(t, world.Options{Nodes: 2})
//		pods := w.Deploy(world.Workload{Name: "web", Replicas: 3})
//		service := w.CreateService(world.CLB("web", world.ENI, world.Annotate("scheduler", "rr")))
//		w.WaitServedBy(w.Target(service, 80), pods...)
//
//		w.Cloud.ResetCalls()
//		pods = w.Scale("web", 4)
//		w.WaitServedBy(w.Target(service, 80), pods...)
//		if writes := w.Cloud.Count(sim.Match{Writes: true}); writes != 1 { ... }
//
//		w.DeleteService(service)
//	}
//
// With [Options.GatewayAPI] it serves Gateways too:
//
//	w.CreateService(world.Backend("web"))
//	gateway := w.CreateGateway(world.Gateway("edge", world.Listener("TCP", 80)))
//	w.ApplyRoute(world.Route{Kind: world.TCPRoute, Name: "web", Parents: world.Parents(gateway), Backends: world.To("web")})
//	w.WaitServedBy(w.GatewayTarget(w.WaitProgrammed(gateway), 80), pods...)
//
// With [WithPrivateZone] it publishes names, which a test asks for over real DNS:
//
//	w := worlds.New(t, world.Options{Nodes: 2, Controller: world.WithPrivateZone(world.ControllerOptions{})})
//	w.WaitResolves(world.PrivateName(service), world.Address(service))
//
// Programs call [Pool.Run] instead, and get the same World.
//
// A helper that fails ends the test or the Run, as t.Fatal does, so call helpers from that goroutine only.
// [Target] returns errors instead, and may be used from any. Every wait has the limit [Options.Timeout].
// Waits, preStop sleeps, grace periods and probe delays go by [World.Clock], so a busy machine does not shorten them.
// A failed test shows the controller's log, the Services, the Warning events and the last cloud calls.
// A panic, a data race or the AccessKey secret in the controller's log fails the test.
//
// The controller runs as the service account of manifests/cloud-controller-manager.yaml, under the RBAC of that file
// and the RAM policy in cloud-config/ram-policy.json, with every endpoint set to the simulator.
//
// Environment:
//
//	CCM_BIN       the controller; without it, it is built once, with the race detector if the caller has it
//	PEER_BIN      the official controller, for ControllerOptions.Official
//	CALL_LOG_DIR  a folder for the simulator's call logs
//	KUBE_BIN      a folder with the control plane's programs; without it, they are installed into the user's cache
//	KUBE_VERSION  another Kubernetes to install than the pinned one, such as 1.24.3
package world
