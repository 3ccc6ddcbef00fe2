package executor

import "context"

// Owner is the Sluice object for which work is done. An executor whose work
// outlives the process finds it again by its owner.
type Owner struct {
	Kind, Namespace, Name, UID string
	// Occasion tells apart the pieces of work of an owner that has many, one after another.
	Occasion string
}

type ownerKey struct{}

// WithOwner says for whom all work under ctx is done.
func WithOwner(ctx context.Context, owner Owner) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

// OwnerOf returns what WithOwner stored.
func OwnerOf(ctx context.Context) (Owner, bool) {
	owner, found := ctx.Value(ownerKey{}).(Owner)
	return owner, found
}
