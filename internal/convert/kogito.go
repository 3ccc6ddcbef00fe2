package convert

import (
	"slices"
	"strings"

	"sluice.dev/sluice/internal/yamlfile"
)

var buildRule = rule{
	reason: "a build is the operator's own record, and Sluice makes a ServerlessBuild for each workflow by itself",
	remedy: "remove it, and convert the workflow; a time limit goes in the ServerlessPlatform's spec.platform.timeout",
}

var kogitoFamily = family{version: "v1alpha08", kinds: map[string]rule{
	"KogitoServerlessWorkflow": {becomes: "ServerlessWorkflow", edit: convertKogitoWorkflow},
	"KogitoServerlessPlatform": {becomes: "ServerlessPlatform", edit: convertKogitoPlatform},
	"KogitoServerlessBuild":    buildRule,
}}

const (
	noBuilder     = "Sluice adds the definition to an image by itself, with no Kaniko, Maven or builder pod"
	quarkusImages = "it names a Quarkus image, and Sluice runs workflows on its own"
)

// convertKogitoWorkflow reads both shapes: the definition directly in spec, and the later one under spec.flow.
func convertKogitoWorkflow(c *conversion) {
	if c.get("spec.flow") != nil {
		convertSonataFlow(c)
		return
	}
	convertConstants(c)
	convertTimeouts(c, "spec.timeouts")
	for _, field := range []string{"spec.retries", "spec.auth"} {
		if single := c.get(field); c.is(field, yamlfile.Map) {
			c.set(field, &yamlfile.Node{Position: single.Position, Kind: yamlfile.List, Items: []*yamlfile.Node{single}})
		}
	}
	for _, auth := range c.itemsIfList("spec.auth") {
		if c.textAt(auth+".scheme") == "oauth2" {
			c.move(auth+".properties.basic", auth+".properties.authority")
		}
	}
	for _, list := range []string{"spec.functions", "spec.events", "spec.states"} {
		for _, item := range c.itemsIfList(list) {
			pairsToMap(c, item+".metadata", "key")
			convertTimeouts(c, item+".timeouts")
		}
	}
	expandShorthands(c, "spec")
	if keepActive := c.get("spec.keepActive"); keepActive != nil && keepActive.Text == "true" {
		terminateAtEnds(c, c.get("spec.states"))
	}
	secrets := convertSecrets(c)
	if definition := c.take("spec"); definition != nil {
		c.set("spec.flow", definition)
	}
	if len(secrets.Items) > 0 {
		c.set("spec.configFrom", secrets)
	}
}

// itemsIfList is items for a field that may also be the name of a file.
func (c *conversion) itemsIfList(field string) []string {
	if !c.is(field, yamlfile.List) {
		return nil
	}
	return c.items(field)
}

// expandShorthands writes the operators' bare `defaultCondition: State` as the standard does.
func expandShorthands(c *conversion, definition string) {
	for _, state := range c.itemsIfList(definition + ".states") {
		if field := state + ".defaultCondition"; c.is(field, yamlfile.String) {
			target := c.get(field)
			expanded := &yamlfile.Node{Position: target.Position, Kind: yamlfile.Map}
			setField(expanded, "transition", target)
			c.set(field, expanded)
		}
	}
}

// convertConstants mends the Kogito kind's name for the standard's constants.
func convertConstants(c *conversion) {
	pairsToMap(c, "spec.conditions", "name")
	pairsToMap(c, "spec.constants", "name")
	c.move("spec.conditions", "spec.constants")
}

// pairsToMap turns a list of {key, value} into a map.
func pairsToMap(c *conversion, field, keyName string) {
	if !c.is(field, yamlfile.List) {
		return
	}
	merged := &yamlfile.Node{Position: c.get(field).Position, Kind: yamlfile.Map}
	for _, pair := range c.items(field) {
		key := c.textAt(pair + "." + keyName)
		if key == "" || merged.Get(key) != nil {
			c.fail(pair, c.original.FieldName(steps(pair)...)+" needs a "+keyName+" of its own", "give each entry a different one")
			continue
		}
		c.take(pair + "." + keyName)
		value := c.take(pair + ".value")
		if value == nil {
			value = c.text("")
		}
		setField(merged, key, value)
		c.finish(pair)
	}
	c.set(field, merged)
}

// convertTimeouts merges the Kogito kind's list of timeouts into the standard's one map.
func convertTimeouts(c *conversion, field string) {
	if !c.is(field, yamlfile.List) {
		return
	}
	merged := &yamlfile.Node{Position: c.get(field).Position, Kind: yamlfile.Map}
	for _, item := range c.items(field) {
		if !c.is(item, yamlfile.Map) {
			c.problems = append(c.problems, c.result.WrongKind(steps(item), yamlfile.Map))
		}
		for _, timeout := range c.get(item).Fields {
			if merged.Get(timeout.Key) != nil {
				c.fail(item+"."+timeout.Key, timeout.Key+" is given twice", "keep one of them")
			}
			merged.Fields = append(merged.Fields, timeout)
		}
	}
	c.set(field, merged)
}

// terminateAtEnds spells out that `end: true` terminates in the Kogito kind. It differs from a plain end only with keepActive.
func terminateAtEnds(c *conversion, list *yamlfile.Node) {
	if list == nil {
		return
	}
	for _, item := range list.Items {
		if end := item.Get("end"); end != nil && end.Kind == yamlfile.Bool && end.Text == "true" {
			terminate := c.object()
			setField(terminate, "terminate", end)
			setField(item, "end", terminate)
		}
		for _, inner := range []string{"dataConditions", "eventConditions", "onErrors"} {
			terminateAtEnds(c, item.Get(inner))
		}
	}
}

// convertSecrets turns the Secrets that the Kogito kind embeds into objects of their own, and returns the configFrom that names them.
func convertSecrets(c *conversion) *yamlfile.Node {
	sources := &yamlfile.Node{Position: c.original.Root.Position, Kind: yamlfile.List}
	names := &yamlfile.Node{Position: sources.Position, Kind: yamlfile.List}
	for _, item := range c.itemsIfList("spec.secrets") {
		secret, name := c.get(item), c.textAt(item+".metadata.name")
		if secret.Kind != yamlfile.Map {
			names.Items = append(names.Items, secret)
			continue
		}
		if name == "" {
			c.fail(item, "the Secret has no metadata.name", "give it one")
		}
		reference, source := c.object(), c.object()
		setField(reference, "name", c.text(name))
		setField(source, "secretRef", reference)
		sources.Items = append(sources.Items, source)
		for _, key := range secretKeys(secret) {
			names.Items = append(names.Items, c.text(key))
		}
		if len(secretKeys(secret)) > 0 {
			companion := c.addCompanion("Secret", name)
			for _, field := range secret.Fields {
				if field.Key != "metadata" {
					setField(companion, field.Key, field.Value)
				}
			}
			for _, field := range secret.Get("metadata").Fields {
				setField(companion.Get("metadata"), field.Key, field.Value)
			}
		}
	}
	if len(sources.Items) > 0 {
		c.take("spec.secrets")
		if len(names.Items) > 0 {
			c.set("spec.secrets", names)
		}
	}
	return sources
}

func secretKeys(secret *yamlfile.Node) []string {
	var keys []string
	for _, values := range []*yamlfile.Node{secret.Get("data"), secret.Get("stringData")} {
		if values != nil && secret.Get("metadata") != nil {
			for _, field := range values.Fields {
				keys = append(keys, field.Key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func convertKogitoPlatform(c *conversion) {
	c.setAside("spec.cluster", "Sluice works the same way on Kubernetes and OpenShift")
	c.setAside("spec.platform.baseImage", quarkusImages)
	c.setAside("spec.devBaseImage", quarkusImages)
	for _, field := range []string{"buildStrategy", "publishStrategy", "PublishStrategyOptions"} {
		c.setAside("spec.platform."+field, noBuilder)
	}
	moveTimeout(c, "spec.platform.timeout")
	moveTimeout(c, "spec.build.timeout")
	c.move("spec.build.tasks.0.kaniko.registry", "spec.platform.registry")
	c.setAside("spec.build.strategy", noBuilder)
	c.setAside("spec.build.tasks", noBuilder)
	c.finish("spec.build")
	convertConfiguration(c)
}

// moveTimeout drops "0s", which the operators write for a limit that is not set.
func moveTimeout(c *conversion, field string) {
	if c.textAt(field) == "0s" {
		c.take(field)
	}
	c.move(field, "spec.platform.timeout")
}

func convertConfiguration(c *conversion) {
	if isEmpty(c.get("spec.configuration")) {
		c.take("spec.configuration")
	}
	if c.textAt("spec.configuration.type") == "property" {
		c.refuse("spec.configuration.type", "a property has no object to refer to", "put the properties in a ConfigMap, and use the type configmap")
	}
	if c.textAt("spec.configuration.value.namespace") == c.textAt("metadata.namespace") {
		c.take("spec.configuration.value.namespace")
	}
	c.refuse("spec.configuration.value.namespace", "a platform reads only its own namespace", "copy the object there, and remove the field")
	if strings.EqualFold(c.textAt("spec.configuration.value.kind"), c.textAt("spec.configuration.type")) {
		c.take("spec.configuration.value.kind") // It only repeats the type.
		c.take("spec.configuration.value.apiVersion")
	}
}
