package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

// errUnsettled means that a bind may still be on its way. The lease is then left to run out,
// which gives the bind the time to land before the next leader looks.
var errUnsettled = errors.New("some binds had no answer")

// whileLeading waits for the lease, unless stop ends first, and calls lead with a context that
// ends if the lease is lost. It keeps the lease until lead returns, and then releases it.
func whileLeading(stop context.Context, api *clients, o options, m *monitor, lead func(term context.Context) error) error {
	host, _ := os.Hostname() // only to make the identity readable
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: o.leaseNamespace, Name: o.SchedulerName},
		Client:     api.leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}
	// ReleaseOnCancel is not used, since it also releases a lease that could not be renewed,
	// and does so before it ends the term.
	elected, renewDeadline := make(chan context.Context, 1), o.leaseDuration*2/3
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: o.leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   renewDeadline / 5,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
			OnNewLeader:      func(string) { m.ready.Store(true) },
		},
	})
	if err != nil {
		return err
	}
	election, resign := context.WithCancel(context.WithoutCancel(stop))
	defer resign()
	resigned := make(chan struct{})
	go func() {
		elector.Run(election)
		close(resigned)
	}()

	select {
	case <-stop.Done():
	case term := <-elected:
		err = lead(term)
		if term.Err() != nil {
			return errors.New("lost the lease")
		}
	}
	resign()
	<-resigned
	if !elector.IsLeader() || errors.Is(err, errUnsettled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stop), renewDeadline)
	defer cancel()
	if failure := release(ctx, lock); failure != nil {
		return errors.Join(err, fmt.Errorf("releasing the lease: %w", failure))
	}
	return err
}

func release(ctx context.Context, lock resourcelock.Interface) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lock.Get(ctx)
		if err != nil || record.HolderIdentity != lock.Identity() {
			return err
		}
		record.HolderIdentity = ""
		return lock.Update(ctx, *record)
	})
}
