package flow

import "sluice.dev/sluice/internal/flow/program"

// Archive returns the definition with all its files, fetched ones too. The same
// definition gives the same bytes. Its properties are left out, since they may be secret.
func (d *Definition) Archive() ([]byte, error) { return d.bundle.Archive() }

// Restore compiles an archived definition, without using the network.
func Restore(archive []byte) (*Definition, error) {
	bundle, err := program.Restore(archive)
	if err != nil {
		return nil, err
	}
	return &Definition{bundle: bundle}, nil
}
