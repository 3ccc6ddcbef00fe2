package plan

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func objects(t *testing.T, manifests ...string) []Object {
	t.Helper()
	var all []Object
	for _, text := range manifests {
		manifest := &unstructured.Unstructured{}
		testkit.Must(t, manifest.UnmarshalJSON([]byte(text)))
		object, err := NewObject(manifest)
		testkit.Must(t, err)
		all = append(all, object)
	}
	return all
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, name, value)
}

func seal(t *testing.T, content Content, changes ...Change) *Plan {
	t.Helper()
	p, err := New(content, changes)
	testkit.Must(t, err)
	return p
}

func TestDigestCoversAllThatIsJudged(t *testing.T) {
	base := Content{Composition: "uid", Target: Target{Namespace: "n", Account: "a"}, Source: &v1.Checkout{Revision: "r"}, Objects: objects(t, configMap("a", "1"))}
	digest := seal(t, base).Digest()
	for name, change := range map[string]func(*Content){
		"composition": func(c *Content) { c.Composition = "other" },
		"cluster":     func(c *Content) { c.Target.Cluster = "other" },
		"namespace":   func(c *Content) { c.Target.Namespace = "other" },
		"account":     func(c *Content) { c.Target.Account = "other" },
		"revision":    func(c *Content) { c.Source = &v1.Checkout{Revision: "other"} },
		"object":      func(c *Content) { c.Objects = objects(t, configMap("a", "2")) },
	} {
		changed := base
		if change(&changed); seal(t, changed).Digest() == digest || changed.SameContent(&base) {
			t.Errorf("another %s gives the same plan", name)
		}
	}
	deleting := seal(t, base, Change{Action: Delete, Ref: Ref{Name: "b"}})
	if deleting.Digest() == digest || !deleting.SameContent(&base) || deleting.Summary().Changes.Delete != 1 {
		t.Errorf("a deletion must change the digest and not the content: %+v", deleting.Summary())
	}
	base.Objects = objects(t, `{"data":{"value":"1"},"metadata":{"name":"a"},"kind":"ConfigMap","apiVersion":"v1"}`)
	if seal(t, base).Digest() != digest {
		t.Error("the order of keys changes the digest")
	}
}

func TestPoliciesSeeKeysOfSecretsAndNoValues(t *testing.T) {
	p := seal(t, Content{Objects: objects(t, configMap("a", "public"),
		`{"apiVersion":"v1","kind":"Secret","data":{"key-one":"hush"},"stringData":{"key-two":"hush"},"metadata":{"name":"s","annotations":{
			"kubectl.kubernetes.io/last-applied-configuration":"hush","eno.azure.io/overrides":"hush"}}}`,
		`{"apiVersion":"eno.azure.io/v1","kind":"Patch","metadata":{"name":"t"},"patch":{"apiVersion":"v1","kind":"Secret","ops":[{"op":"add","path":"/data","value":{"k":"hush"}}]}}`,
	)})
	raw, err := p.RedactedJSON()
	testkit.Must(t, err)
	var view shown
	testkit.Must(t, json.Unmarshal(raw, &view))
	text := string(raw)
	if strings.Contains(text, "hush") || !strings.Contains(text, "key-one") || !strings.Contains(text, "public") || view.Digest != p.Digest() || view.Changes == nil {
		t.Errorf("policies see %s", text)
	}
	if !strings.Contains(string(p.Objects[1].Manifest), "hush") {
		t.Error("redacting changed the plan itself")
	}
}

func TestStoreKeepsALargePlanWholeOrNotAtAll(t *testing.T) {
	env := kubetest.New(t)
	store := NewStore(env.Client, env.Client)
	owner, holder := &corev1.ConfigMap{ObjectMeta: env.Meta("owner")}, &corev1.ConfigMap{ObjectMeta: env.Meta("holder")}
	env.Create(owner, holder)
	var noise strings.Builder
	for noise.Len() < 4*chunkSize {
		noise.WriteString(rand.Text())
	}
	p := seal(t, Content{Composition: "uid", Objects: objects(t, configMap("a", "<&>"+noise.String()))})
	save := func() {
		t.Helper()
		ref, err := store.Save(t.Context(), owner, p)
		testkit.Must(t, err)
		loaded, err := store.Load(t.Context(), env.Namespace, ref)
		testkit.Must(t, err)
		if !loaded.SameContent(&p.Content) || seal(t, loaded.Content).Digest() != p.Digest() {
			t.Error("another plan came back")
		}
	}
	expectLost := func(ref v1.PlanRef) {
		t.Helper()
		if _, err := store.Load(t.Context(), env.Namespace, ref); !errors.Is(err, ErrLost) {
			t.Errorf("want ErrLost, got %v", err)
		}
	}
	save()
	expectLost(v1.PlanRef{Name: p.Ref().Name, Digest: "sha256:other"})

	chunk := kubetest.Get[corev1.Secret](env, chunkName(p.Ref().Name, 1))
	chunk.Data[chunkKey][0]++
	if env.Client.Update(t.Context(), chunk.DeepCopy()) == nil {
		t.Error("a chunk could be edited")
	}
	testkit.Must(t, env.Client.Delete(t.Context(), chunk.DeepCopy()))
	expectLost(p.Ref())
	chunk.UID, chunk.ResourceVersion = "", ""
	env.Create(chunk)
	expectLost(p.Ref())
	save()

	testkit.Must(t, store.Hold(t.Context(), holder, p.Ref()))
	testkit.Must(t, store.Release(t.Context(), owner, p.Ref().Name))
	_, err := store.Load(t.Context(), env.Namespace, p.Ref())
	testkit.Must(t, err)
	testkit.Must(t, store.Release(t.Context(), holder, p.Ref().Name))
	expectLost(p.Ref())
	kubetest.AwaitGone[corev1.Secret](env, chunk.Name)
}
