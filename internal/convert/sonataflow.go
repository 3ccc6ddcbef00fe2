package convert

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/yamlfile"
)

var sonataFlowFamily = family{version: "v1alpha08", kinds: map[string]rule{
	"SonataFlow":         {becomes: "ServerlessWorkflow", edit: convertSonataFlow},
	"SonataFlowPlatform": {becomes: "ServerlessPlatform", edit: convertSonataFlowPlatform},
	"SonataFlowBuild":    buildRule,
	"SonataFlowClusterPlatform": {
		reason: "it shares one platform's Data Index and Jobs Service across namespaces, and Sluice has neither",
		remedy: "remove it; a namespace gets a ServerlessPlatform when a workflow first needs one",
	},
}}

const noKnative = "Sluice does not resolve Knative objects"

func convertSonataFlow(c *conversion) {
	expandShorthands(c, "spec.flow")
	convertPodTemplate(c)
	c.refuse("spec.sink.ref", noKnative, "give the sink's address in spec.sink.uri")
	c.refuse("spec.sources", noKnative, "remove it, and point the Trigger's subscriber at the workflow's address")
	if isEmpty(c.get("spec.sink")) {
		c.take("spec.sink")
	}
	convertPersistence(c)
	for _, resource := range c.items("spec.resources.configMaps") {
		inlineResource(c, resource)
	}
	c.take("spec.resources.configMaps")
	c.finish("spec.resources")
}

// convertPodTemplate keeps the replicas and the resources, and refuses every other field by its name.
func convertPodTemplate(c *conversion) {
	const template, container = "spec.podTemplate", "spec.podTemplate.container"
	c.refuse(container+".image", "it names a Quarkus image, whose code Sluice cannot see", "remove it if spec.flow is the whole workflow")
	for _, variables := range []string{".env", ".envFrom"} {
		c.refuse(container+variables, "a workflow takes properties, not variables", "use spec.config or spec.configFrom of a ServerlessWorkflow")
	}
	if c.textAt(template+".deploymentModel") == "kubernetes" {
		c.take(template + ".deploymentModel")
	}
	c.refuse(template+".deploymentModel", "a workflow runs as a Deployment, and never as a Knative Service", "remove it")
	refuseAllBut := func(field string, kept ...string) {
		if !c.is(field, yamlfile.Map) {
			return // the schema says what is wrong with it
		}
		for _, entry := range slices.Clone(c.get(field).Fields) {
			if !slices.Contains(kept, entry.Key) {
				c.refuse(field+"."+entry.Key, "Sluice shapes a workflow's pods itself", "remove it; replicas and container.resources are carried over")
			}
		}
	}
	refuseAllBut(template, "replicas", "container")
	refuseAllBut(container, "resources")
	refuseAllBut(container+".resources", "requests", "limits")
	for _, field := range []string{container + ".resources", container, template} {
		if isEmpty(c.get(field)) {
			c.take(field)
		}
	}
}

func convertPersistence(c *conversion) {
	c.setAside("spec.persistence.migrateDBOnStartUp", "Sluice keeps its own tables up to date")
	c.setAside("spec.persistence.dbMigrationStrategy", "Sluice keeps its own tables up to date")
	if isEmpty(c.get("spec.persistence")) {
		c.take("spec.persistence")
	}
	const service = "spec.persistence.postgresql.serviceRef"
	if c.get(service) == nil {
		return
	}
	part := func(name, fallback string) string {
		if value := c.take(service + "." + name); value != nil {
			return cmp.Or(value.Text, fallback)
		}
		return fallback
	}
	host := part("name", "")
	if host == "" {
		c.fail(service, "serviceRef.name is missing", "name the database's Service")
	}
	if namespace := part("namespace", c.textAt("metadata.namespace")); namespace != "" {
		host += "." + namespace
	}
	address := url.URL{Scheme: "postgresql", Host: net.JoinHostPort(host, part("port", "5432")), Path: "/" + part("databaseName", "sonataflow")}
	if schema := part("databaseSchema", ""); schema != "" {
		address.RawQuery = url.Values{"currentSchema": {schema}}.Encode()
	}
	c.finish(service)
	c.set(service, c.text("jdbc:"+address.String()))
	c.move(service, "spec.persistence.postgresql.jdbcUrl")
}

// inlineResource copies the files of a ConfigMap that the workflow mounts into spec.files.
func inlineResource(c *conversion, resource string) {
	name, folder := c.textAt(resource+".configMap.name"), c.textAt(resource+".workflowPath")
	field := c.original.FieldName(steps(resource)...)
	if strings.HasPrefix(path.Clean(folder)+"/", "META-INF/resources/") {
		c.refuse(resource+".workflowPath", "Quarkus serves that folder as web pages, and Sluice serves only the workflow", "serve them from a web server, and remove the entry")
		return
	}
	i := slices.IndexFunc(c.others, func(other synth.Source) bool {
		namespace := other.Root.StringAt("metadata", "namespace")
		return other.Root.StringAt("apiVersion") == "v1" && other.Root.StringAt("kind") == "ConfigMap" &&
			other.Root.StringAt("metadata", "name") == name && (namespace == "" || namespace == cmp.Or(c.textAt("metadata.namespace"), namespace))
	})
	if i < 0 {
		c.fail(resource, fmt.Sprintf("%s cannot be converted without the ConfigMap %q, whose files go into spec.files", field, name), "give its manifest too, with another -f")
		return
	}
	if !isEmpty(c.others[i].Root.Get("binaryData")) {
		c.fail(resource, fmt.Sprintf("%s cannot be converted: the ConfigMap %q has binaryData, and spec.files holds only text", field, name), "move the text files to data")
	}
	if data := c.others[i].Root.Get("data"); data != nil {
		for _, file := range data.Fields {
			c.put(c.text(file.Value.Text), "spec", "files", path.Join(folder, file.Key))
			if !mentions(c, data, file.Key) {
				c.warn(resource, fmt.Sprintf("the definition does not refer to %s of the ConfigMap %q, so it has no effect: Sluice runs no Camel routes or Java", file.Key, name), "")
			}
		}
	}
	c.take(resource + ".configMap.name")
	c.take(resource + ".workflowPath")
	c.finish(resource + ".configMap")
	c.finish(resource)
}

// mentions reports whether the definition, or another of its files, names a file or the subflow in it.
func mentions(c *conversion, files *yamlfile.Node, file string) bool {
	if flow.IsDefinitionFile(file) || strings.Contains(string(c.get("spec.flow").JSON()), file) {
		return true
	}
	return slices.ContainsFunc(files.Fields, func(other yamlfile.Field) bool { return strings.Contains(other.Value.Text, file) })
}

func convertSonataFlowPlatform(c *conversion) {
	c.move("spec.build.config.registry", "spec.platform.registry")
	moveTimeout(c, "spec.build.config.timeout")
	moveTimeout(c, "spec.build.template.timeout")
	c.setAside("spec.build.config.baseImage", quarkusImages)
	c.setAside("spec.devMode", quarkusImages)
	for _, field := range []string{"config.strategy", "config.strategyOptions", "template"} {
		c.setAside("spec.build."+field, noBuilder)
	}
	c.finish("spec.build.config")
	c.finish("spec.build")

	c.refuse("spec.eventing", noKnative, "give each workflow the broker's address in spec.sink.uri")
	c.refuse("spec.persistence", "Sluice sets persistence for each workflow", "move it to the workflows' spec.persistence")
	c.setAside("spec.services.jobService", "each workflow keeps its own timers")
	if c.is("spec.services.dataIndex", yamlfile.Map) && c.get("spec.services.dataIndex.enabled") == nil {
		c.set("spec.services.dataIndex.enabled", c.text("true")) // Naming the service turns it on.
	}
	c.refuseIfEnabled("spec.services.dataIndex", "Sluice has no Data Index or its GraphQL interface", "remove it, and read instances from each workflow's REST interface")
	c.finish("spec.services")
	c.refuseIfEnabled("spec.monitoring", "Sluice makes no ServiceMonitor", "remove it, and scrape the workflows' metrics yourself")
	convertProperties(c)
}

func (c *conversion) refuseIfEnabled(field, reason, remedy string) {
	if enabled := c.get(field + ".enabled"); enabled != nil && enabled.Text == "false" {
		c.setAside(field, "it is turned off")
	}
	c.refuse(field, reason, remedy)
}

// convertProperties moves a platform's properties to a ConfigMap that it then names.
func convertProperties(c *conversion) {
	const field = "spec.properties.flow"
	for _, property := range c.items(field) {
		c.refuse(property+".valueFrom", "a platform takes whole ConfigMaps and Secrets", "name the object in spec.configFrom of the workflows that need it")
	}
	pairsToMap(c, field, "name")
	if properties := c.take(field); properties != nil && len(properties.Fields) > 0 {
		name := c.textAt("metadata.name") + "-properties"
		data := c.object()
		setField(data, "application.properties", c.text(propertiesFile(properties)))
		setField(c.addCompanion("ConfigMap", name), "data", data)
		c.set("spec.configuration.type", c.text("configmap"))
		c.set("spec.configuration.value.name", c.text(name))
	}
	c.finish("spec.properties")
}

// propertiesFile is needed because names such as %prod.url are not valid keys of a ConfigMap.
func propertiesFile(properties *yamlfile.Node) string {
	escapeValue := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	escapeName := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "=", `\=`, ":", `\:`, " ", `\ `, "#", `\#`, "!", `\!`)
	var file strings.Builder
	for _, property := range properties.Fields {
		fmt.Fprintf(&file, "%s=%s\n", escapeName.Replace(property.Key), escapeValue.Replace(property.Value.Text))
	}
	return file.String()
}
