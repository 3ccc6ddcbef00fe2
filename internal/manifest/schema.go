package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sluice.dev/sluice/api/crds"
	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/yamlfile"
)

// definition holds the API server's own validators for one kind.
type definition struct {
	namespaced bool
	structure  *schema.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
}

// sluiceKinds compiles a kind's rules only when an object of it is seen, since that takes tens of milliseconds.
var sluiceKinds = sync.OnceValues(func() (map[string]func() (*definition, error), error) {
	all, err := crds.All()
	kinds := map[string]func() (*definition, error){}
	for _, crd := range all {
		kinds[crd.Spec.Names.Kind] = sync.OnceValues(func() (*definition, error) { return compile(crd) })
	}
	return kinds, err
})

func compile(crd *apiextensionsv1.CustomResourceDefinition) (*definition, error) {
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, err
	}
	delete(props.Properties, "status") // The server ignores the status of an object that is applied.
	structure, err := schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	return &definition{
		namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		structure:  structure,
		values:     values,
		rules:      cel.NewValidator(structure, true, celconfig.PerCallLimit),
	}, nil
}

func checkSluiceObject(object Object, lim limits.Limits) yamlfile.Problems {
	source := object.Source
	if object.GetAPIVersion() != v1.GroupVersion.String() {
		return yamlfile.Problems{wrongSluiceVersion(source)}
	}
	kinds, err := sluiceKinds()
	if err != nil {
		return yamlfile.AsProblems(source.File, err)
	}
	compiled, known := kinds[object.GetKind()]
	if !known {
		return yamlfile.Problems{source.Problem(atKind, fmt.Sprintf("unknown kind %q in %s", object.GetKind(), v1.Group),
			yamlfile.DidYouMean(object.GetKind(), slices.Collect(maps.Keys(kinds))))}
	}
	kind, err := compiled()
	if err != nil {
		return yamlfile.AsProblems(source.File, fmt.Errorf("reading the schema of %s: %w", object.GetKind(), err))
	}
	if !kind.namespaced {
		object.SetNamespace("")
	}
	// Each stage would only repeat the faults of the one before, in worse words.
	problems := append(source.At("metadata").Check(reflect.TypeFor[metav1.ObjectMeta]()), checkShape(source, source.Root, kind.structure, nil)...)
	if len(problems) > 0 {
		return problems
	}
	for _, fault := range kind.validate(object) {
		problems = append(problems, explain(source, fault, object.GetKind()))
	}
	return append(problems, checkEmbedded(object, lim)...)
}

// checkShape finds unknown fields and values of the wrong type.
func checkShape(source synth.Source, node *yamlfile.Node, shape *schema.Structural, at []string) (problems yamlfile.Problems) {
	want, typed := map[string]yamlfile.Kind{
		"object": yamlfile.Map, "array": yamlfile.List, "string": yamlfile.String,
		"boolean": yamlfile.Bool, "integer": yamlfile.Number, "number": yamlfile.Number,
	}[shape.Type]
	if !typed || node.Kind == yamlfile.Null {
		return nil
	}
	if node.Kind != want {
		return yamlfile.Problems{source.WrongKind(at, want)}
	}
	for i, item := range node.Items {
		problems = append(problems, checkShape(source, item, shape.Items, append(slices.Clip(at), strconv.Itoa(i)))...)
	}
	for _, entry := range node.Fields {
		inner := append(slices.Clip(at), entry.Key)
		property, known := shape.Properties[entry.Key]
		switch {
		case len(at) == 0 && (entry.Key == "metadata" || entry.Key == "status"):
		case known:
			problems = append(problems, checkShape(source, entry.Value, &property, inner)...)
		case shape.AdditionalProperties != nil && shape.AdditionalProperties.Structural != nil:
			problems = append(problems, checkShape(source, entry.Value, shape.AdditionalProperties.Structural, inner)...)
		case !shape.XPreserveUnknownFields:
			problems = append(problems, source.UnknownField(inner, slices.Collect(maps.Keys(shape.Properties))))
		}
	}
	return problems
}

// validate takes the steps that the API server takes for a new object.
func (d *definition) validate(object Object) field.ErrorList {
	// Server-side apply, unlike a create, refuses a null where the schema has none.
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, d.structure)
	stored := object.DeepCopy()
	delete(stored.Object, "status")
	defaulting.Default(stored.Object, d.structure)
	if stored.GetName() == "" {
		stored.SetName(stored.GetGenerateName() + "x")
	}
	if d.namespaced && stored.GetNamespace() == "" {
		stored.SetNamespace(metav1.NamespaceDefault)
	}
	faults := slices.Concat(
		apivalidation.ValidateObjectMetaAccessor(stored, d.namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")),
		validation.ValidateCustomResource(nil, stored.Object, d.values),
		listtype.ValidateListSetsAndMaps(nil, d.structure, stored.Object))
	if len(faults) == 0 && d.rules != nil {
		faults, _ = d.rules.Validate(context.Background(), nil, d.structure, stored.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	return faults
}

// patternsInWords rewords what the validator says of the kinds' patterns.
var patternsInWords = map[string]string{
	`should match '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'`:  "use only a to z, digits and inner hyphens",
	`should match '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'`: "use only a to z, digits, and inner hyphens and dots",
	`should match '^[^=]+$'`:                          "must not be empty or hold an equals sign",
	`should match '^https?://[^@?#]+$'`:               "must be an http or https URL with no user, query or fragment",
}

// explain rewords a validator's error. It repeats no value but a choice from a list, since others may be secret.
func explain(source synth.Source, fault *field.Error, kind string) yamlfile.Problem {
	name, at := fault.Field, source.SplitFieldName(fault.Field)
	if name == "" || name == "<nil>" {
		name, at = kind, nil
	}
	detail := fault.Detail
	if _, after, found := strings.Cut(detail, " in body "); found {
		detail = after
	}
	detail, _, _ = strings.Cut(detail, " (e.g. ")
	detail = cmp.Or(patternsInWords[detail], detail)
	switch fault.Type {
	case field.ErrorTypeRequired:
		if detail == "" {
			return source.Problem(at, name+" is missing", fmt.Sprintf("add it; a %s needs it", kind))
		}
	case field.ErrorTypeNotSupported:
		choices := strings.Split(strings.ReplaceAll(strings.TrimPrefix(detail, "supported values: "), `"`, ""), ", ")
		return source.Problem(at, fmt.Sprintf("%s cannot be %q", name, fault.BadValue), yamlfile.DidYouMean(fmt.Sprint(fault.BadValue), choices))
	case field.ErrorTypeDuplicate:
		return source.Problem(at, name+" repeats an earlier entry", "remove or rename one of them")
	}
	return source.Problem(at, name+": "+detail, "")
}
