package composition

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/plan"
)

type openView struct {
	*live.View
	used bool
}

// kubeconfig is one version of a kubeconfig Secret.
type kubeconfig struct {
	resourceVersion string
	access          live.Access
}

// viewOf returns the Composition's view of a cluster: its own as account, or a
// remote one with the kubeconfig that account reads.
func (p *pass) viewOf(ctx context.Context, account string, remote *v1.RemoteCluster) (*live.View, error) {
	access, err := p.accessTo(ctx, account, remote)
	if err != nil {
		return nil, err
	}
	view := p.views[access]
	if view == nil {
		r, key := p.reconciler, p.key
		opened, err := p.clusters.Open(access, func() { r.wake(key) })
		if err != nil {
			return nil, err
		}
		view = &openView{View: opened}
		p.views[access] = view
	}
	view.used = true
	return view.View, nil
}

func (p *pass) accessTo(ctx context.Context, account string, remote *v1.RemoteCluster) (live.Access, error) {
	if remote == nil {
		var err error
		if p.Embedded && account == v1.DefaultServiceAccount {
			err = p.accounts.ensure(ctx, p.key.Namespace)
		}
		return live.ServiceAccount(p.key.Namespace, account), err
	}
	ref := remote.KubeconfigSecretRef
	known, remembered := p.kubeconfigs[ref]
	read, err := p.readKubeconfig(ctx, account, ref, known)
	// Deleting the namespace takes the Secret away before the objects are removed.
	if err != nil && remembered && p.composition.DeletionTimestamp != nil {
		return known.access, nil
	}
	if err != nil {
		return live.Access{}, fmt.Errorf("spec.cluster: %w", err)
	}
	p.kubeconfigs[ref] = read
	return read.access, nil
}

func (p *pass) readKubeconfig(ctx context.Context, account string, ref v1.KubeconfigRef, known kubeconfig) (kubeconfig, error) {
	own, err := p.viewOf(ctx, account, nil)
	if err != nil {
		return kubeconfig{}, err
	}
	address := plan.Ref{APIVersion: "v1", Kind: "Secret", Namespace: p.key.Namespace, Name: ref.Name}
	object, err := own.Get(ctx, address)
	if err != nil || object != nil && object.ResourceVersion == known.resourceVersion {
		return known, err
	}
	content, err := own.Content(ctx, address, object)
	if err != nil {
		return kubeconfig{}, err
	}
	if content == nil {
		return kubeconfig{}, fmt.Errorf("there is no Secret %q in namespace %s; create it with the kubeconfig", ref.Name, p.key.Namespace)
	}
	var secret corev1.Secret
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, &secret); err != nil {
		return kubeconfig{}, err
	}
	access, err := live.Kubeconfig(ref, secret.Data)
	return kubeconfig{secret.ResourceVersion, access}, err
}

// sweepViews stops following whatever this pass did not look at.
func (p *pass) sweepViews() {
	for access, view := range p.views {
		if view.used {
			view.used = false
			view.Sweep()
		} else {
			view.Close()
			delete(p.views, access)
		}
	}
}
