package proctree

import "context"

type firstOnlyKey struct{}

// FirstProcessOnly returns a context under which job.Command does not wait for
// the workers that a command leaves behind, as flock --close requires.
func FirstProcessOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, firstOnlyKey{}, true)
}

// IsFirstProcessOnly reports whether ctx comes from [FirstProcessOnly].
func IsFirstProcessOnly(ctx context.Context) bool { return ctx.Value(firstOnlyKey{}) != nil }
