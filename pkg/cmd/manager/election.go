package manager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const releaseTimeout = 2 * time.Second

var errLeaseLost = errors.New("lost the lease")

// lease is the election's lock. It watches the elector's reads and writes,
// because the elector itself reports a lost lease only at its renew deadline.
type lease struct {
	resourcelock.Interface
	flags electionFlags
	api   *openapi.Client

	mu      sync.Mutex
	renewed time.Time // zero until the lease is won
	// othersLed is the latest time at which another replica is known to have held the lease.
	othersLed time.Time
	err       error // of the latest request
	lose      context.CancelCauseFunc
}

func (m *manager) newLease(ctx context.Context) (*lease, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("naming this replica: %w", err)
	}
	e := m.flags.election
	// This makes a client of its own, so a renewal never queues behind the controllers' requests.
	lock, err := resourcelock.NewFromKubeconfig(e.lock, e.namespace, e.name,
		resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID()), EventRecorder: m.kube.recorder(ctx)},
		m.kube.config, e.renewDeadline)
	if err != nil {
		return nil, fmt.Errorf("setting up leader election: %w", err)
	}
	m.api.AllowWritesUntil(time.Now())
	return &lease{Interface: lock, flags: e, api: m.api}, nil
}

// whileLeading waits for the lease and runs lead, whose context ends with ctx or when
// the lease is lost. The lease is renewed until lead has returned, and then released.
func (l *lease) whileLeading(ctx context.Context, lead func(context.Context) error) error {
	term, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	l.lose = lose
	won := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: l, Name: l.flags.name,
		LeaseDuration: l.flags.leaseDuration, RenewDeadline: l.flags.renewDeadline, RetryPeriod: l.flags.retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(won) },
			OnStoppedLeading: func() { l.lost("it could not be renewed in time") },
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	campaign, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(campaign) })

	select {
	case <-won:
		err = lead(term)
	case <-term.Done():
	}
	if ctx.Err() == nil && term.Err() != nil {
		err = context.Cause(term)
	}
	withdraw()
	running.Wait()
	l.release(context.WithoutCancel(ctx))
	return err
}

func (l *lease) lost(why string) {
	l.api.AllowWritesUntil(time.Now())
	l.lose(fmt.Errorf("%w %s: %s", errLeaseLost, l.Describe(), why))
}

// release lets a standby lead without waiting for the lease to expire.
func (l *lease) release(ctx context.Context) {
	if l.lastRenewal().IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := vacate(ctx, l.Interface); err != nil {
		klog.ErrorS(err, "Cannot release the lease; a standby will lead when it expires")
	}
}

// vacate empties a lock, unless someone else holds it.
func vacate(ctx context.Context, lock resourcelock.Interface) error {
	for {
		record, _, err := lock.Get(ctx)
		if err == nil && record.HolderIdentity == lock.Identity() {
			now := metav1.Now()
			err = lock.Update(ctx, resourcelock.LeaderElectionRecord{
				LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now, LeaderTransitions: record.LeaderTransitions})
		}
		if !apierrors.IsConflict(err) { // After a conflict, an abandoned renewal arrived late.
			return err
		}
	}
}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	l.record(err, time.Time{})
	if err == nil && record.HolderIdentity != l.Identity() {
		l.noteOther(record)
	}
	takenOver := err == nil && record.HolderIdentity != l.Identity() && record.HolderIdentity != ""
	if takenOver && !l.lastRenewal().IsZero() {
		l.lost("it is held by " + record.HolderIdentity)
	}
	return record, raw, err
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	start := time.Now()
	err := l.Interface.Create(ctx, record)
	l.record(err, start)
	return err
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	start := time.Now()
	err := l.Interface.Update(ctx, record)
	l.record(err, start)
	return err
}

// record notes a request's result; wrote is when it started, if it was a write.
func (l *lease) record(err error, wrote time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	if apierrors.IsNotFound(err) && wrote.IsZero() || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		l.err = nil // The usual course of an election.
	}
	if err == nil && !wrote.IsZero() {
		l.renewed = wrote
		l.api.AllowWritesUntil(wrote.Add(l.flags.leaseDuration.Truncate(time.Second))) // The record has whole seconds.
	}
}

// noteOther goes by our own clock while the lease is held. The time of a release is by another's, and cannot be later than now.
func (l *lease) noteOther(record *resourcelock.LeaderElectionRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.othersLed = time.Now()
	if record.HolderIdentity == "" && record.RenewTime.Time.Before(l.othersLed) {
		l.othersLed = record.RenewTime.Time
	}
}

// lastLed is zero without an election, and for the first leader of a cluster.
func (m *manager) lastLed() time.Time {
	if m.lease == nil {
		return time.Time{}
	}
	m.lease.mu.Lock()
	defer m.lease.mu.Unlock()
	return m.lease.othersLed
}

func (l *lease) lastRenewal() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewed
}

// ready fails while this replica could not take or keep the lease.
func (l *lease) ready(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// live fails when the leader is well behind with its renewals.
func (l *lease) live(context.Context) error {
	renewed := l.lastRenewal()
	if !renewed.IsZero() && time.Since(renewed) > l.flags.retryPeriod+l.flags.renewDeadline/2 {
		return errors.New("not renewed for " + time.Since(renewed).Round(time.Second).String())
	}
	return nil
}
