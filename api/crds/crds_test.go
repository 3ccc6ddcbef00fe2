package crds_test

import (
	"slices"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"

	"sluice.dev/sluice/api/crds"
	"sluice.dev/sluice/internal/testkit"
)

func TestEveryDefinitionIsValidAndListedUnderSluice(t *testing.T) {
	definitions, err := crds.All()
	testkit.Must(t, err)
	if len(definitions) == 0 {
		t.Fatal("no definitions are embedded")
	}
	for _, definition := range definitions {
		apiextensionsv1.SetDefaults_CustomResourceDefinition(definition)
		var internal apiextensions.CustomResourceDefinition
		testkit.Must(t, apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(definition, &internal, nil))
		for _, problem := range validation.ValidateCustomResourceDefinition(t.Context(), &internal) {
			t.Errorf("%s: %v", definition.Name, problem)
		}
		if !slices.Contains(definition.Spec.Names.Categories, "sluice") {
			t.Errorf("%s is not in the sluice category", definition.Name)
		}
		if len(definition.Spec.Versions[0].AdditionalPrinterColumns) == 0 {
			t.Errorf("%s has no printer columns", definition.Name)
		}
	}
}
