package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/yamlfile"
)

var policyFamily = family{version: "v1alpha1", kinds: map[string]rule{
	"PolicyEngine":      {becomes: "PolicyEngine", edit: convertEngine},
	"PolicyWorkflow":    {becomes: "PolicyWorkflow", edit: convertPolicy},
	"PolicyWorkflowRun": {becomes: "PolicyWorkflowRun", edit: convertRun},
	"PolicyTrigger":     {becomes: "PolicyTrigger", edit: convertTrigger},
}}

const (
	noATProtocol = "Sluice does not speak AT Protocol"
	passAsInput  = "pass the value to the policy in inputs or args"
)

func convertEngine(c *conversion) {
	for _, field := range []string{"spec.trust", "spec.cache.scopeTTLSeconds", "spec.cache.recordTTLSeconds"} {
		c.refuse(field, noATProtocol+", and so has no trust caches", "remove the field")
	}
	c.setAside("spec.cache.verdictTTLSeconds", "verdicts are never cached")
	c.finish("spec.cache")
	c.setAside("spec.bundledActionsEnabled", "the built-in actions are always there")

	provider := c.textAt("spec.sandbox.provider")
	switch provider {
	case "":
	case "deno", "browser", "embedded":
		c.take("spec.sandbox.provider")
		c.set("spec.executor", c.text("process"))
	default:
		c.refuse("spec.sandbox.provider", fmt.Sprintf("%q is no known provider", provider), "use deno, browser or embedded, which all become the executor process")
	}
	for _, name := range []string{"browser", "embedded"} {
		if timeout := "spec.sandbox." + name + ".timeoutSeconds"; name == provider {
			keepShorter(c, timeout, "spec.limits.activeDeadlineSeconds")
		} else {
			c.setAside(timeout, "it belongs to a provider that is not chosen")
		}
		c.finish("spec.sandbox." + name)
	}
	c.finish("spec.sandbox")
}

// keepShorter folds two time limits, which both applied, into one field.
func keepShorter(c *conversion, from, to string) {
	seconds := func(field string) int {
		if !c.is(field, yamlfile.Number) {
			return 0
		}
		count, _ := strconv.Atoi(c.get(field).Text)
		return count
	}
	if seconds(to) > 0 && seconds(to) <= seconds(from) {
		c.setAside(from, to+" is shorter")
	} else if limit := c.take(from); limit != nil {
		c.set(to, limit)
	}
}

func convertPolicy(c *conversion) {
	c.refuse("spec.recordRef", noATProtocol, "put the definition in spec.workflow")
	c.refuse("spec.defaultPerspective", noATProtocol, "pass the value to the policy in defaultInputs or defaultArgs")
	c.refuse("spec.defaultSelfDid", noATProtocol, "pass the value to the policy in defaultInputs or defaultArgs")
}

// lostBuiltin matches the built-in policies that judge AT Protocol identities and bids.
var lostBuiltin = regexp.MustCompile(`^(under-4-cpus|bid-payload|(bidder|requester)-(only-me|mutuals|tangled-vouch))$`)

func refuseLostBuiltin(c *conversion) {
	name := c.textAt("spec.workflowRef")
	isDefined := slices.ContainsFunc(c.others, func(other synth.Source) bool {
		return other.Root.StringAt("kind") == "PolicyWorkflow" && other.Root.StringAt("metadata", "name") == name
	})
	if lostBuiltin.MatchString(name) && !isDefined {
		c.refuse("spec.workflowRef", fmt.Sprintf("the built-in policy %s is left out, since %s", name, noATProtocol), "write it as a PolicyWorkflow")
	}
}

func convertRun(c *conversion) {
	refuseLostBuiltin(c)
	convertRunFields(c, "spec")
}

// convertRunFields serves a run's spec and a trigger's runTemplate.
func convertRunFields(c *conversion, parent string) {
	for _, field := range []string{"perspective", "selfDid", "subjectDid", "counterpartyDid", "rootRequesterDid", "rfp", "bid", "accept", "association"} {
		c.refuse(parent+"."+field, noATProtocol, passAsInput)
	}
	c.refuse(parent+".cache", "a run carries no cache in its spec", "use actions/cache in the workflow")
}

func convertTrigger(c *conversion) {
	refuseLostBuiltin(c)
	convertRunFields(c, "spec.runTemplate")
	switch kind := c.textAt("spec.source.type"); kind {
	case "KCP":
		c.set("spec.source.type", c.text(string(v1.TriggerSourceResource)))
	case "Record", "Relay":
		c.refuse("spec.source.type", fmt.Sprintf("the source %s is left out, since %s", kind, noATProtocol), "use Cron or Resource")
	}
	c.move("spec.source.kcp", "spec.source.resource")
	c.refuse("spec.source.record", noATProtocol, "use a Cron or Resource source")
	c.refuse("spec.source.relay", noATProtocol, "use a Cron or Resource source")
	switch kind := v1.TriggerActionKind(c.textAt("spec.action.kind")); kind {
	case "", v1.TriggerActionRun, v1.TriggerActionCloudEvent, v1.TriggerActionRetry:
	default:
		c.refuse("spec.action.kind", fmt.Sprintf("Sluice has no action %s", kind), "use Run, Retry, or CloudEvent to call a service that does the work")
	}
}
