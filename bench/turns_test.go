package bench

import (
	"iter"
	"testing"
)

// turns is b.Loop for cheap work: it takes seven samples where costly work takes one, and numbers them.
func turns(b *testing.B) iter.Seq[int] {
	const each = 7
	return func(yield func(int) bool) {
		for first := 0; b.Loop(); first += each {
			for turn := range each {
				if !yield(first + turn) {
					return
				}
			}
		}
	}
}
