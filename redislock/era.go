package redislock

import (
	"context"
)

// An era is a time in which a server forgets nothing. It ends with a restart, a
// promotion or a flush.
//
// Every script has to know when the present era began. A job that was saved in this era
// has that time in its hash. For any other job the client passes the era that it knows,
// and if that is not the present one the script answers "new era". The client then calls
// dateEra, and runs the script again.
type era struct {
	id    string
	since string // when it began at the latest, in microseconds since 1970
}

// dateEra finds out when an era began. After a restart the server knows that, and
// began is the time. It keeps no time for a promotion or a flush, and began is empty;
// the era then counts from when a client first saw it, which may be now.
//
// The time is kept in a key of its own, so that a new job does not have to wait out an
// era that is old. In a cluster the key may be on another node than the job's, which
// is why no job's script can read it. To lose it is safe: the era gets a later start.
func (b *backend) dateEra(ctx context.Context, l lane, id, key, began string) (*era, error) {
	since, err := call(ctx, l, func() (string, error) { return eraScript.Run(ctx, b.client, []string{eraPrefix + key}, began).Text() })
	if err != nil {
		return nil, err
	}
	dated := &era{id: id, since: since}
	b.era.Store(dated)
	return dated, nil
}
