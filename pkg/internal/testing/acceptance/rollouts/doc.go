// Package rollouts tests readiness gates, draining and the OpenKruise handshake against the simulated cloud.
package rollouts
