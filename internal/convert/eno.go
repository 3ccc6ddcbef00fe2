package convert

var enoFamily = family{version: "v1", kinds: map[string]rule{
	"Composition": {becomes: "Composition"},
	"Synthesizer": {becomes: "Synthesizer", edit: convertSynthesizer},
	"Symphony":    {becomes: "Symphony", edit: convertSymphony},
	"ResourceSlice": {
		reason: "it is Eno's store of what a synthesizer gave", remedy: "remove it; Sluice synthesizes again and adopts the objects",
	},
	"Patch": {
		reason: "it has a meaning only in a synthesizer's output", remedy: "keep it there, where it works unchanged",
	},
}}

func convertSynthesizer(c *conversion) {
	c.take("metadata.namespace") // The kind has none, and the API server ignores it.
	if c.textAt("spec.image") != "" && c.get("spec.command") == nil {
		c.warn("spec.image", `the executor process does not use spec.image, and will look for a program "synthesize" on the host`,
			"install it there, or set spec.command")
	}
}

func convertSymphony(c *conversion) {
	for _, variation := range c.items("spec.variations") {
		c.renameKeys(variation+".annotations", "eno.azure.io")
		c.renameKeys(variation+".labels", "eno.azure.io")
	}
}
