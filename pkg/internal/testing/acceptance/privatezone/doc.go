// Package privatezone tests the names of Services and Gateways in a private zone: what they resolve to, what users are told,
// and what that costs in calls.
//
// Each test runs under the simulator's profile, and again with one of its answers about records turned round.
// The flag -records.all turns round each of them in turn.
package privatezone
