package redislock

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// pingEvery is how often a silent subscription is checked for a dead connection.
const pingEvery = 10 * time.Second

// watchers wakes a store's waiters from one subscription, which the first of them opens.
type watchers struct {
	client redis.UniversalClient
	open   sync.Once
	closed context.Context
	close  context.CancelFunc
	tasks  sync.WaitGroup
	stale  chan struct{} // says that the subscription may differ from signals

	mu      sync.Mutex
	signals map[string]map[chan struct{}]bool // each waiter's, by Redis channel; no set is empty
}

func newWatchers(client redis.UniversalClient) *watchers {
	w := &watchers{client: client, stale: make(chan struct{}, 1), signals: map[string]map[chan struct{}]bool{}}
	w.closed, w.close = context.WithCancel(context.Background())
	return w
}

// Watch does not wait for the server. Instead the waiter gets a signal whenever the
// server confirms the subscription, which makes up for any message before that: at
// first, and after each broken connection.
func (w *watchers) Watch(ctx context.Context, name string) (<-chan struct{}, error) {
	w.open.Do(func() {
		subscription := w.client.Subscribe(w.closed)
		w.tasks.Go(func() { w.deliver(subscription) })
		w.tasks.Go(func() { w.maintain(subscription) })
	})
	channel, signal := jobKey(name), make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.signals[channel] == nil {
		w.signals[channel] = map[chan struct{}]bool{}
		notify(w.stale)
	}
	w.signals[channel][signal] = true

	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.signals[channel], signal); len(w.signals[channel]) == 0 {
			delete(w.signals, channel)
			notify(w.stale)
		}
	})
	return signal, nil
}

// deliver passes the server's messages and confirmations on to the waiters.
func (w *watchers) deliver(subscription *redis.PubSub) {
	for event := range subscription.ChannelWithSubscriptions(redis.WithChannelHealthCheckInterval(pingEvery)) {
		var channel string
		switch event := event.(type) {
		case *redis.Message:
			channel = event.Channel
		case *redis.Subscription:
			channel = event.Channel
		}
		w.mu.Lock()
		for signal := range w.signals[channel] {
			notify(signal)
		}
		w.mu.Unlock()
	}
}

// maintain keeps the subscription to the channels that have waiters, until Close.
// It ignores errors: go-redis remembers the channels, and connects again.
func (w *watchers) maintain(subscription *redis.PubSub) {
	defer subscription.Close()
	subscribed := map[string]bool{}
	for {
		select {
		case <-w.closed.Done():
			return
		case <-w.stale:
		}
		add, drop := w.reconcile(subscribed)
		if len(add) > 0 {
			_ = subscription.Subscribe(w.closed, add...)
		}
		if len(drop) > 0 {
			_ = subscription.Unsubscribe(w.closed, drop...)
		}
	}
}

// reconcile makes subscribed the set of channels that have waiters, and returns
// what it had to change.
func (w *watchers) reconcile(subscribed map[string]bool) (add, drop []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for channel := range w.signals {
		if !subscribed[channel] {
			subscribed[channel], add = true, append(add, channel)
		}
	}
	for channel := range subscribed {
		if w.signals[channel] == nil {
			delete(subscribed, channel)
			drop = append(drop, channel)
		}
	}
	return add, drop
}

func (w *watchers) Close() error {
	w.close()
	w.tasks.Wait()
	return nil
}

// notify sends on a channel with room for one, unless a signal is waiting there.
func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
