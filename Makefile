# Every target builds the same way, so that they share one compiled Kubernetes.
export CGO_ENABLED := 0

TAGS := argo,cluster
# The race detector would compile the API server a second time, and the end-to-end tests only drive a binary.
RACE_PACKAGES = $(shell go list ./internal/... | grep -v /internal/controlplane)

.PHONY: build test lint vet race generate check-generated bench ci

build: ## Build both programs into bin/
	go build -o bin/ ./cmd/...

test: ## Run the tests
	go test ./...

lint: ## Run golangci-lint on all code
	golangci-lint run ./...

vet: ## Type-check all code, also behind build tags
	go vet -tags $(TAGS) ./...

race: ## Run the race detector on the packages that do not link the API server
	CGO_ENABLED=1 SLUICE_TEST_CGO_ENABLED=0 go test -race -vet=off $(RACE_PACKAGES)

generate: ## Regenerate the CRDs and deep copies
	go generate ./...

check-generated: ## Fail if a generated file or go.mod is out of date
	@before=$$(git ls-files -coz --exclude-standard | xargs -0 git hash-object); \
	go generate ./... && [ "$$before" = "$$(git ls-files -coz --exclude-standard | xargs -0 git hash-object)" ] || \
	{ echo "generated files were out of date; commit what 'make generate' writes"; git status --short; exit 1; }
	go mod tidy -diff

bench: ## Run the benchmarks of docs/performance.md
	go test ./bench -run '^$$' -bench . -benchtime 5x -timeout 60m

ci: ## Run all that CI runs
	bash .ci/run
