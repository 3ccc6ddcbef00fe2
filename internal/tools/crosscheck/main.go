// Command crosscheck type-checks the programs, and all that they import, for
// other platforms. It finds what a build would refuse, without the minutes
// that generating code for Kubernetes takes on each platform.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: crosscheck OS/ARCH...")
		os.Exit(2)
	}
	debug.SetGCPercent(200)
	for _, platform := range os.Args[1:] {
		system, architecture, _ := strings.Cut(platform, "/")
		programs, err := packages.Load(&packages.Config{
			Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedSyntax | packages.NeedTypesSizes,
			Env:  append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "CGO_ENABLED=0"),
			ParseFile: func(files *token.FileSet, name string, source []byte) (*ast.File, error) {
				return parser.ParseFile(files, name, source, parser.SkipObjectResolution)
			},
		}, "./cmd/...")
		if err != nil || len(programs) == 0 || packages.PrintErrors(programs) > 0 {
			fmt.Fprintln(os.Stderr, "the programs do not build for", platform, err)
			os.Exit(1)
		}
		fmt.Println("the programs type-check for", platform)
	}
}
