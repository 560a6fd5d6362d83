package sources

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// crdSchema is a CRD's schema, loaded into the API server's own validators.
type crdSchema struct {
	structure *structural.Structural
	openAPI   validation.SchemaValidator
	cel       *cel.Validator
}

// crdSchemas returns the schema of each kind that a source may apply.
var crdSchemas = sync.OnceValue(func() map[string]*crdSchema {
	return map[string]*crdSchema{
		"NodePool":   mustLoadSchema("nodepools"),
		"Budget":     mustLoadSchema("budgets"),
		"CostReport": mustLoadSchema("costreports"),
	}
})

// mustLoadSchema panics on an error, because the CRDs are embedded and only a bug can break them.
func mustLoadSchema(plural string) *crdSchema {
	data, err := fs.ReadFile(v1alpha1.CRDs(), "crds/"+v1alpha1.Group+"_"+plural+".yaml")
	utilruntime.Must(err)
	var crd apiextensionsv1.CustomResourceDefinition
	utilruntime.Must(yaml.Unmarshal(data, &crd))

	versioned := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	var properties apiextensions.JSONSchemaProps
	utilruntime.Must(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(versioned, &properties, nil))

	structure, err := structural.NewStructural(&properties)
	utilruntime.Must(err)
	openAPI, _, err := validation.NewSchemaValidator(&properties)
	utilruntime.Must(err)

	return &crdSchema{
		structure: structure,
		openAPI:   openAPI,
		cel:       cel.NewValidator(structure, true, celconfig.PerCallLimit),
	}
}

// admit prunes, defaults and validates an object as the API server would, and sets its Stored form.
func (s *crdSchema) admit(object *Object) Faults {
	specSchema := new(s.structure.Properties["spec"])
	faults := object.blankFaults(specSchema)
	unknownFields := s.prune(object)
	object.quoteNumbers(specSchema)

	var invalid field.ErrorList
	options := objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true}
	metadata, _, unknownMetadata, err := objectmeta.GetObjectMetaWithOptions(object.Object, options)
	switch {
	case err != nil:
		faults = append(faults, object.Fault("metadata", "metadata: "+err.Error()))
	case metadata == nil || metadata.Name == "":
		faults = append(faults, object.Fault("metadata", "metadata.name is missing"))
	default:
		metadata = metadataToApply(metadata)
		invalid = metavalidation.ValidateObjectMeta(metadata, false, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
		// This cannot fail, as the metadata was just read from the same form.
		_ = objectmeta.SetObjectMeta(object.Object, metadata)
	}
	for _, name := range firstFaults(slices.Concat(unknownFields, unknownMetadata)) {
		faults = append(faults, object.Fault(name, fmt.Sprintf("unknown field %q", name)))
	}

	object.Stored = object.DeepCopy()
	stored := object.Stored.Object
	defaulting.Default(stored, s.structure)
	invalid = append(invalid, validation.ValidateCustomResource(nil, stored, s.openAPI)...)
	invalid = append(invalid, listtype.ValidateListSetsAndMaps(nil, s.structure, stored)...)

	// The cost of a rule is bounded only within the schema's sizes.
	if !slices.ContainsFunc(invalid, isTooLarge) {
		alreadyInvalid := len(invalid) > 0 || len(faults) > 0
		invalid = append(invalid, s.checkRules(stored, alreadyInvalid)...)
	}
	for _, fieldErr := range firstFaults(invalid) {
		faults = append(faults, object.Fault(fieldErr.Field, explainField(fieldErr)))
	}
	return faults
}

func isTooLarge(err *field.Error) bool {
	return err.Type == field.ErrorTypeTooMany || err.Type == field.ErrorTypeTooLong
}

// prune removes an object's status, nulls and unknown fields, and returns the paths of the unknown fields.
func (s *crdSchema) prune(object *Object) []string {
	delete(object.Object, "status")
	options := structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	unknownFields := pruning.PruneWithOptions(object.Object, s.structure, true, options)
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, s.structure)
	return unknownFields
}

// metadataToApply keeps only the name, the labels and the annotations. That drops what
// `kubectl get` adds, and the namespace that a kustomization gives to every object.
func metadataToApply(written *metav1.ObjectMeta) *metav1.ObjectMeta {
	// Flux's ownership labels would make Nebula treat the object as Flux's, and refuse to change it.
	maps.DeleteFunc(written.Labels, func(key, _ string) bool {
		return strings.HasSuffix(key, ".toolkit.fluxcd.io/name") || strings.HasSuffix(key, ".toolkit.fluxcd.io/namespace")
	})
	delete(written.Labels, v1alpha1.SourceLabel)
	delete(written.Annotations, v1alpha1.RevisionAnnotation)
	delete(written.Annotations, v1alpha1.ChecksumAnnotation)
	delete(written.Annotations, corev1.LastAppliedConfigAnnotation)
	return &metav1.ObjectMeta{Name: written.Name, Labels: written.Labels, Annotations: written.Annotations}
}

// checkRules evaluates the schema's CEL rules. Unlike the API server, it does so for an object that
// is already invalid too, so that the author sees all faults at once. It then leaves out the rules
// that could not be evaluated, as they only repeat what is already reported.
func (s *crdSchema) checkRules(stored map[string]any, alreadyInvalid bool) field.ErrorList {
	broken, _ := s.cel.Validate(context.Background(), nil, s.structure, stored, nil, celconfig.RuntimeCELCostBudget)
	if !alreadyInvalid {
		return broken
	}
	return slices.DeleteFunc(broken, func(err *field.Error) bool {
		return strings.Contains(err.Detail, "evaluating rule")
	})
}

// explainField adds the remedy to the schema's word on a number or a boolean that stands in place of text.
func explainField(err *field.Error) string {
	message := strings.TrimPrefix(err.Error(), "<nil>: ")
	foundType, _ := err.BadValue.(string)
	if slices.Contains([]string{"number", "integer", "boolean"}, foundType) && strings.Contains(message, "must be of type string") {
		return message + ": put it in quotes"
	}
	return message
}
