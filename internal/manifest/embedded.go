package manifest

import (
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/yamlfile"
)

func checkEmbedded(Object, limits.Limits) yamlfile.Problems { return nil }
