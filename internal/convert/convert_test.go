package convert_test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/convert"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/manifest"
	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/yamlfile"
)

const (
	eno     = "eno.azure.io/v1"
	kogito  = "sw.kogito.kie.org/v1alpha08"
	sonata  = "sonataflow.org/v1alpha08"
	policy  = "policy.socialweb.computer/v1alpha1"
	quorate = "delivery.quorate.dev/v1alpha1"

	smallFlow = "flow: {start: A, states: [{name: A, type: inject, data: {a: 1}, end: true}]}"
)

// object puts the spec on line 4.
func object(apiVersion, kind, spec string) string {
	return "apiVersion: " + apiVersion + "\nkind: " + kind + "\nmetadata: {name: x}\nspec: " + spec + "\n"
}

// load goes through the loader, so that each result is also checked against its schema.
func load(text string) (manifest.Loaded, error) {
	return manifest.Loader{Limits: limits.Default(), Stdin: strings.NewReader(text)}.Load("-")
}

func wantValue(t *testing.T, got any, want string) {
	t.Helper()
	var wanted, plain any
	testkit.Must(t, yaml.Unmarshal([]byte(want), &wanted))
	encoded, err := yaml.Marshal(got)
	testkit.Must(t, err)
	testkit.Must(t, yaml.Unmarshal(encoded, &plain))
	if diff := cmp.Diff(wanted, plain); diff != "" {
		t.Error(diff)
	}
}

func TestSpecsAreCarriedOver(t *testing.T) {
	for name, tc := range map[string]struct{ from, kind, want, setAside string }{
		"an Eno composition as it is": {
			from: object(eno, "Composition", "{synthesizer: {name: s}, bindings: [{key: k, resource: {name: r}}], dependsOn: [{name: d}], synthesisEnv: [{name: A, value: b}]}"),
			kind: "Composition", want: "{synthesizer: {name: s}, bindings: [{key: k, resource: {name: r}}], dependsOn: [{name: d}], synthesisEnv: [{name: A, value: b}]}",
		},
		"a symphony's annotations get the new prefix": {
			from: object(eno, "Symphony", "{variations: [{synthesizer: {name: s}, annotations: {eno.azure.io/deletion-strategy: orphan, a: b}}]}"),
			kind: "Symphony", want: "{variations: [{synthesizer: {name: s}, annotations: {sluice.dev/deletion-strategy: orphan, a: b}}]}",
		},
		"a delivery as it is": {
			from: object(quorate, "ProjectDelivery", "{source: {repository: r, continuous: {ref: refs/heads/main, paths: [a], debounce: 1s}}, workflowTemplateRef: {name: w}, targets: [{a: 1}]}"),
			kind: "ProjectDelivery", want: "{source: {repository: r, continuous: {ref: refs/heads/main, paths: [a], debounce: 1s}}, workflowTemplateRef: {name: w}, targets: [{a: 1}]}",
		},
		"an engine's sandbox becomes its executor and deadline": {
			from: object(policy, "PolicyEngine", "{limits: {queueDepth: 2, activeDeadlineSeconds: 90}, sandbox: {provider: browser, browser: {timeoutSeconds: 30}}, cache: {verdictTTLSeconds: 5}}"),
			kind: "PolicyEngine", want: "{executor: process, limits: {queueDepth: 2, activeDeadlineSeconds: 30}}", setAside: `{"spec.cache.verdictTTLSeconds":5}`,
		},
		"the source KCP becomes Resource": {
			from: object(policy, "PolicyTrigger", "{engineRef: e, workflowRef: w, source: {type: KCP, kcp: {resource: configmaps, labelSelector: a=b}}}"),
			kind: "PolicyTrigger", want: "{engineRef: e, workflowRef: w, source: {type: Resource, resource: {resource: configmaps, labelSelector: a=b}}}",
		},
		"a Kogito platform keeps its registry and time limit": {
			from: object(kogito, "KogitoServerlessPlatform", "{build: {timeout: 3m}, platform: {publishStrategy: Kaniko, registry: {address: r, insecure: true}}, configuration: {type: secret, value: {kind: Secret, name: s}}}"),
			kind: "ServerlessPlatform", want: "{platform: {timeout: 3m, registry: {address: r, insecure: true}}, configuration: {type: secret, value: {name: s}}}",
			setAside: `{"spec.platform.publishStrategy":"Kaniko"}`,
		},
		"a database's Service becomes its address": {
			from: object(sonata, "SonataFlow", "{"+smallFlow+", sink: {uri: 'http://sink'}, persistence: {postgresql: {secretRef: {name: s}, serviceRef: {name: db, namespace: data, port: 6432, databaseSchema: x}}}}"),
			kind: "ServerlessWorkflow",
			want: "{" + smallFlow + ", sink: {uri: 'http://sink'}, persistence: {postgresql: {secretRef: {name: s}, jdbcUrl: 'jdbc:postgresql://db.data:6432/sonataflow?currentSchema=x'}}}",
		},
		"a pod template keeps its replicas and resources": {
			from: object(sonata, "SonataFlow", "{"+smallFlow+", podTemplate: {replicas: 2, deploymentModel: kubernetes, container: {resources: {limits: {memory: 1Gi}}}}}"),
			kind: "ServerlessWorkflow", want: "{" + smallFlow + ", podTemplate: {replicas: 2, container: {resources: {limits: {memory: 1Gi}}}}}",
		},
		"a mounted ConfigMap becomes files": {
			from: "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {in.json: '{}'}}\n---\n" +
				object(sonata, "SonataFlow", "{"+smallFlow+", resources: {configMaps: [{configMap: {name: c}, workflowPath: specs}]}}"),
			kind: "ServerlessWorkflow", want: "{" + smallFlow + ", files: {specs/in.json: '{}'}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			loaded, err := load(tc.from)
			testkit.Must(t, err)
			got := loaded.Objects[len(loaded.Objects)-1]
			if got.GetAPIVersion() != "sluice.dev/v1alpha1" || got.GetKind() != tc.kind {
				t.Errorf("got %s, want %s", got.GroupVersionKind(), tc.kind)
			}
			wantValue(t, got.Object["spec"], tc.want)
			if aside := got.GetAnnotations()["sluice.dev/set-aside"]; aside != tc.setAside || aside != "" && len(loaded.Warnings) == 0 {
				t.Errorf("set aside %s with warnings %v, want %s", aside, loaded.Warnings, tc.setAside)
			}
		})
	}
}

func TestAKogitoWorkflowLosesNothing(t *testing.T) {
	loaded, err := load(object(kogito, "KogitoServerlessWorkflow", `
  start: Ask
  keepActive: true
  conditions: [{name: limit, value: "3"}]
  timeouts: [{eventTimeout: PT1M}, {stateExecTimeout: PT2M}]
  retries: {name: again, maxAttempts: 3}
  errors: [{name: busy, code: "503"}]
  auth: {name: login, scheme: oauth2, properties: {basic: "https://login.example.com", grantType: clientCredentials, clientId: c}}
  secrets: [{metadata: {name: keys}, stringData: {token: abc}}, {metadata: {name: elsewhere}}]
  events: [{name: answer, source: s, type: t, metadata: [{key: team, value: web}]}]
  functions: [{name: log, type: custom, operation: sysout}]
  states:
    - {name: Ask, type: callback, eventRef: answer, transition: Pick, onErrors: [{errorRef: busy, end: true}],
       action: {retryRef: again, functionRef: {refName: log, arguments: {message: {deep: [1]}}}}}
    - {name: Pick, type: switch, dataConditions: [{condition: .a, transition: Nap}], defaultCondition: Nap}
    - {name: Nap, type: sleep, duration: PT1S, end: true}`))
	testkit.Must(t, err)
	wantValue(t, loaded.Objects[0].Object, "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: abc}}")
	wantValue(t, loaded.Objects[1].Object["spec"], `
configFrom: [{secretRef: {name: keys}}, {secretRef: {name: elsewhere}}]
flow:
  start: Ask
  keepActive: true
  constants: {limit: "3"}
  timeouts: {eventTimeout: PT1M, stateExecTimeout: PT2M}
  retries: [{name: again, maxAttempts: 3}]
  errors: [{name: busy, code: "503"}]
  auth: [{name: login, scheme: oauth2, properties: {authority: "https://login.example.com", grantType: clientCredentials, clientId: c}}]
  secrets: [token]
  events: [{name: answer, source: s, type: t, metadata: {team: web}}]
  functions: [{name: log, type: custom, operation: sysout}]
  states:
    - {name: Ask, type: callback, eventRef: answer, transition: Pick, onErrors: [{errorRef: busy, end: {terminate: true}}],
       action: {retryRef: again, functionRef: {refName: log, arguments: {message: {deep: [1]}}}}}
    - {name: Pick, type: switch, dataConditions: [{condition: .a, transition: Nap}], defaultCondition: {transition: Nap}}
    - {name: Nap, type: sleep, duration: PT1S, end: {terminate: true}}`)
}

func TestAPlatformsPropertiesBecomeAConfigMap(t *testing.T) {
	loaded, err := load(object(sonata, "SonataFlowPlatform", `{properties: {flow: [{name: "%prod.a=b", value: "x\ny"}]}}`))
	testkit.Must(t, err)
	wantValue(t, loaded.Objects[0].Object, `{apiVersion: v1, kind: ConfigMap, metadata: {name: x-properties}, data: {application.properties: "%prod.a\\=b=x\\ny\n"}}`)
	wantValue(t, loaded.Objects[1].Object["spec"], "{configuration: {type: configmap, value: {name: x-properties}}}")
}

func TestAnExportedObjectLosesOnlyWhatTheServerWrote(t *testing.T) {
	loaded, err := load(`{apiVersion: v1, kind: List, items: [{apiVersion: eno.azure.io/v1, kind: Composition, spec: {synthesizer: {name: s}},
  status: {simplified: {status: Ready}},
  metadata: {name: x, namespace: shop, uid: u, resourceVersion: "7", generation: 2, creationTimestamp: "2024-01-02T03:04:05Z",
    finalizers: [eno.azure.io/cleanup, example.com/mine], labels: {a: b},
    annotations: {eno.azure.io/ignore-side-effects: "true", kubectl.kubernetes.io/last-applied-configuration: "{}"}}}]}`)
	testkit.Must(t, err)
	wantValue(t, loaded.Objects[0].Object, `{apiVersion: sluice.dev/v1alpha1, kind: Composition, spec: {synthesizer: {name: s}},
  metadata: {name: x, namespace: shop, finalizers: [example.com/mine], labels: {a: b}, annotations: {sluice.dev/ignore-side-effects: "true"}}}`)
}

func TestWhatCannotBeCarriedOverIsRefusedByName(t *testing.T) {
	refusals := map[string]string{
		object(eno, "ResourceSlice", "{}"):                                                                                         ":2:1: the kind ResourceSlice cannot be converted",
		object(eno, "Compositon", "{}"):                                                                                            `did you mean "Composition"?`,
		object("eno.azure.io/v2", "Symphony", "{}"):                                                                                ":1:1: eno.azure.io/v2 cannot be converted",
		object(eno, "Synthesizer", "{comand: [a]}"):                                                                                `:4:8: unknown field "comand" in spec; did you mean "command"?`,
		object(policy, "PolicyEngine", "{trust: {ttlSeconds: 1}}"):                                                                 ":4:8: spec.trust cannot be converted",
		object(policy, "PolicyEngine", "{sandbox: {provder: deno}}"):                                                               `unknown field "provder" in spec.sandbox`,
		object(policy, "PolicyWorkflow", "{recordRef: {uri: u}}"):                                                                  "spec.recordRef cannot be converted",
		object(policy, "PolicyTrigger", "{source: {type: Relay}}"):                                                                 "the source Relay is left out",
		object(policy, "PolicyTrigger", "{action: {kind: ComputeVM}}"):                                                             "no action ComputeVM",
		object(policy, "PolicyWorkflowRun", "{workflowRef: bidder-mutuals}"):                                                       "bidder-mutuals",
		object(sonata, "SonataFlow", "{"+smallFlow+", sink: {ref: {name: b}}}"):                                                    "spec.sink.ref cannot be converted",
		object(sonata, "SonataFlow", "{"+smallFlow+", podTemplate: {replicas: 2, nodeSelector: {a: b}}}"):                          "spec.podTemplate.nodeSelector cannot be converted",
		object(sonata, "SonataFlow", "{"+smallFlow+", podTemplate: {deploymentModel: knative}}"):                                   "spec.podTemplate.deploymentModel cannot be converted",
		object(sonata, "SonataFlow", "{"+smallFlow+", podTemplate: {container: {args: [a]}}}"):                                     "spec.podTemplate.container.args cannot be converted",
		object(sonata, "SonataFlowPlatform", "{services: {dataIndex: {enabled: true}}}"):                                           "spec.services.dataIndex cannot be converted",
		object(sonata, "SonataFlowPlatform", "{build: {config: {timeout: 1m}, template: {timeout: 2m}}}"):                          "disagrees",
		object(kogito, "KogitoServerlessWorkflow", "{start: A, states: [{name: A, type: inject, data: {}, transition: nowhere}]}"): "nowhere",
	}
	for _, field := range strings.Fields("perspective selfDid subjectDid counterpartyDid rootRequesterDid rfp bid accept association cache") {
		refusals[object(policy, "PolicyWorkflowRun", "{workflowRef: w, "+field+": v}")] = "spec." + field + " cannot be converted"
		refusals[object(policy, "PolicyTrigger", "{runTemplate: {"+field+": v}}")] = "spec.runTemplate." + field + " cannot be converted"
	}
	for text, says := range refusals {
		if loaded, err := load(text); err == nil || !strings.Contains(err.Error(), says) || len(loaded.Objects) > 0 {
			t.Errorf("%sgot %v, want %q", text, err, says)
		}
	}
}

func TestAValueOfTheWrongShapeNeverCrashesAConversion(t *testing.T) {
	for _, text := range []string{
		object(eno, "Symphony", "{variations: [{annotations: {eno.azure.io/a: b}}]}"),
		object(policy, "PolicyEngine", "{limits: {activeDeadlineSeconds: 9}, sandbox: {provider: browser, browser: {timeoutSeconds: 3}}, cache: {verdictTTLSeconds: 5}}"),
		object(policy, "PolicyTrigger", "{source: {type: KCP, kcp: {resource: r}}, runTemplate: {cache: {a: b}}}"),
		object(kogito, "KogitoServerlessPlatform", "{build: {timeout: 3m, tasks: [{kaniko: {registry: {address: r}}}]}, platform: {baseImage: i}, configuration: {type: secret, value: {kind: Secret}}}"),
		object(kogito, "KogitoServerlessWorkflow", `{keepActive: true, conditions: [{name: a, value: b}], timeouts: [{a: b}], auth: {scheme: oauth2, properties: {basic: b}},
  secrets: [{metadata: {name: s}, data: {a: b}}], states: [{metadata: [{key: a}], defaultCondition: A, onErrors: [{end: true}]}]}`),
		object(sonata, "SonataFlowPlatform", "{properties: {flow: [{name: a, value: b}]}, services: {dataIndex: {enabled: false}}, build: {config: {registry: {address: r}}}}"),
		object(sonata, "SonataFlow", "{"+smallFlow+", podTemplate: {container: {resources: {limits: {cpu: 1}}}}, persistence: {postgresql: {serviceRef: {name: db}}}, resources: {configMaps: [{configMap: {name: c}}]}}"),
	} {
		sources, problems := synth.ReadSources("f.yaml", []byte(text+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: b}}"), limits.Default())
		testkit.Must(t, problems.Err())
		var mutate func(node *yamlfile.Node)
		mutate = func(node *yamlfile.Node) {
			original := *node
			for _, wrong := range []yamlfile.Node{{}, {Kind: yamlfile.String, Text: "x"}, {Kind: yamlfile.Map}, {Kind: yamlfile.List, Items: []*yamlfile.Node{{}}}} {
				*node = wrong
				if converted, problems := convert.Convert(sources[0], sources); (len(converted) == 0) == (problems.Err() == nil) {
					t.Errorf("%s gave %d objects and %v", sources[0].JSON(), len(converted), problems)
				}
			}
			*node = original
			for _, item := range node.Items {
				mutate(item)
			}
			for _, field := range node.Fields {
				mutate(field.Value)
			}
		}
		mutate(sources[0].Root.Get("metadata"))
		mutate(sources[0].Root.Get("spec"))
	}
}

// refusedSamples gives, by the end of a file's name, what its refusal must name. Every other sample must apply.
var refusedSamples = map[string]string{
	"kogitoserverlessbuild.yaml":         "the kind KogitoServerlessBuild",
	"sonataflowbuild.yaml":               "the kind SonataFlowBuild",
	"sonataflowclusterplatform.yaml":     "the kind SonataFlowClusterPlatform",
	"sonataflow-metainf.yaml":            "spec.resources.configMaps[0].workflowPath",
	"sonataflow-simpleops.yaml":          "spec.podTemplate.container.image",
	"sonataflowplatform_withBroker.yaml": "spec.eventing",
}

func TestPublishedSamplesApplyOrAreRefusedWithAReason(t *testing.T) {
	root := testkit.Conformance(t, "manifests")
	env := kubetest.New(t)
	applied := 0
	testkit.Must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		paths := []string{path}
		if strings.HasSuffix(path, "sonataflow_greetings_datainput.yaml") {
			paths = append(paths, filepath.Join(filepath.Dir(path), "v1_configmap_greetings_datainput.yaml"))
		}
		loaded, err := (manifest.Loader{Limits: limits.Default()}).Load(paths...)
		for suffix, names := range refusedSamples {
			if strings.HasSuffix(path, suffix) {
				if problems := yamlfile.AsProblems(path, err); err == nil || !strings.Contains(err.Error(), names+" cannot be converted: ") || problems[0].Line == 0 {
					t.Errorf("%s: got %v, want a refusal of %s", path, err, names)
				}
				return nil
			}
		}
		if err != nil {
			t.Error(err)
			return nil
		}
		namespace := env.NewNamespace()
		for _, object := range loaded.Objects {
			object.SetNamespace(namespace)
			err := env.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object.Unstructured), client.FieldOwner("test"))
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		applied++
		return nil
	}))
	if applied == 0 {
		t.Error("no sample was found")
	}
	t.Logf("%d files applied", applied)
}
