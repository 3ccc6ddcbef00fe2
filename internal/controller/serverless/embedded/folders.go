package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/internal/controller/serverless"
	"sluice.dev/sluice/internal/datadir"
)

const (
	recordFormat  = 1
	recordFile    = "deployed.json"
	instancesFile = "instances.db"
)

// folders keeps each workflow's files in NAMESPACE/NAME/UID.
type folders string

// record is the version that last took over. After a restart it can answer
// again even though the spec has since been replaced by a broken one.
type record struct {
	Format int               `json:"format"`
	Source serverless.Source `json:"source"`
}

func (f folders) ofName(key types.NamespacedName) string {
	return filepath.Join(string(f), key.Namespace, key.Name)
}

func (f folders) file(workflow serverless.Identity, name string) string {
	return filepath.Join(f.ofName(workflow.Key()), string(workflow.UID), name)
}

// claim makes a workflow's folder, and drops those of earlier workflows of its name.
func (f folders) claim(workflow serverless.Identity) error {
	parent := f.ofName(workflow.Key())
	if err := os.MkdirAll(filepath.Join(parent, string(workflow.UID)), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if entry.Name() != string(workflow.UID) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(parent, entry.Name())))
		}
	}
	return err
}

func (f folders) remember(source serverless.Source) error {
	content, err := json.Marshal(record{Format: recordFormat, Source: source})
	if err != nil {
		return err
	}
	return datadir.WriteFile(f.file(source.Workflow, recordFile), content)
}

// recall takes a damaged record for none: the present spec can still be deployed, which mends it.
func (f folders) recall(workflow serverless.Identity) (*serverless.Source, error) {
	content, err := os.ReadFile(f.file(workflow, recordFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the deployed version: %w", err)
	}
	var stored record
	if json.Unmarshal(content, &stored) != nil || stored.Format != recordFormat {
		return nil, nil
	}
	return &stored.Source, nil
}

// wasDeployed tells whether a workflow of this name has answered before.
func (f folders) wasDeployed(key types.NamespacedName) bool {
	entries, _ := os.ReadDir(f.ofName(key))
	return len(entries) > 0
}
