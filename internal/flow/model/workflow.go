// Package model is a Serverless Workflow 0.8 definition as Go values. It reads
// the standard's short forms and Kogito's lenient spellings, remembers where
// each part was written, and marshals to JSON that the standard's schema accepts.
package model

import (
	"encoding/json"

	"sluice.dev/sluice/internal/flow/value"
)

// Workflow is a whole definition.
type Workflow struct {
	Place           `json:"-"`
	ID              string       `json:"id,omitempty"`
	Key             string       `json:"key,omitempty"`
	Name            string       `json:"name,omitempty"`
	Description     string       `json:"description,omitempty"`
	Version         string       `json:"version,omitempty"`
	SpecVersion     string       `json:"specVersion"`
	Annotations     []string     `json:"annotations,omitempty"`
	ExpressionLang  string       `json:"expressionLang,omitempty"`
	DataInputSchema *Schema      `json:"dataInputSchema,omitempty"`
	Secrets         []string     `json:"secrets,omitempty" flow:"file"`
	Constants       value.Object `json:"constants,omitempty" flow:"file"`
	Start           *Start       `json:"start,omitempty"`
	Timeouts        Timeouts     `json:"timeouts,omitzero" flow:"file"`
	Errors          []*Error     `json:"errors,omitempty" flow:"file"`
	KeepActive      bool         `json:"keepActive,omitempty"`
	Metadata        Metadata     `json:"metadata,omitempty"`
	Events          []*Event     `json:"events,omitempty" flow:"file"`
	Functions       []*Function  `json:"functions,omitempty" flow:"file"`
	AutoRetries     bool         `json:"autoRetries,omitempty"`
	Retries         []*Retry     `json:"retries,omitempty" flow:"file"`
	Auth            []*Auth      `json:"auth,omitempty" flow:"file"`
	States          []*State     `json:"states" flow:"required"`
	Extensions      []*Extension `json:"extensions,omitempty"`
}

// Metadata is free for tools and people. Sluice reads only the keys that its manual lists.
type Metadata = value.Object

// Schema refers to a JSON Schema.
type Schema struct {
	Place `json:"-"`
	// Schema is a file's name, or the schema itself.
	Schema                 value.Box `json:"schema" flow:"short,required"`
	FailOnValidationErrors bool      `json:"failOnValidationErrors" default:"true"`
}

// Extension is one of Kogito's additions to a definition.
type Extension struct {
	Place        `json:"-"`
	ID           string            `json:"extensionid" flow:"required"`
	OutputSchema *Schema           `json:"outputSchema,omitempty"`
	Definitions  map[string]string `json:"definitions,omitempty"`
	// URI names a file that holds the Definitions.
	URI string `json:"uri,omitempty"`
}

// Start names the first state.
type Start struct {
	Place     `json:"-"`
	StateName string    `json:"stateName" flow:"short"`
	Schedule  *Schedule `json:"schedule,omitempty"`
}

// MarshalJSON writes the short form when there is no schedule, which the long form requires.
func (s Start) MarshalJSON() ([]byte, error) {
	if s.Schedule == nil {
		return json.Marshal(s.StateName)
	}
	type long Start
	return json.Marshal(long(s))
}

// Schedule starts instances by the clock.
type Schedule struct {
	Place    `json:"-"`
	Interval string `json:"interval,omitempty" flow:"short"`
	Cron     *Cron  `json:"cron,omitempty"`
	Timezone string `json:"timezone,omitempty"`
}

// Cron is a cron expression with an optional end.
type Cron struct {
	Expression string `json:"expression" flow:"short,required"`
	ValidUntil string `json:"validUntil,omitempty"`
}

// Timeouts are the time limits of a workflow, state or branch.
type Timeouts struct {
	Workflow *WorkflowTimeout `json:"workflowExecTimeout,omitempty"`
	State    *StateTimeout    `json:"stateExecTimeout,omitempty"`
	Action   *Duration        `json:"actionExecTimeout,omitempty"`
	Branch   *Duration        `json:"branchExecTimeout,omitempty"`
	Event    *Duration        `json:"eventTimeout,omitempty"`
}

// WorkflowTimeout bounds an instance.
type WorkflowTimeout struct {
	Place     `json:"-"`
	Duration  *Duration `json:"duration" flow:"short,required"`
	Interrupt bool      `json:"interrupt" default:"true"`
	RunBefore string    `json:"runBefore,omitempty"`
}

// StateTimeout bounds a state: Total with its retries, Single for each attempt.
type StateTimeout struct {
	Single *Duration `json:"single,omitempty"`
	Total  *Duration `json:"total,omitempty" flow:"short"`
}

// Error names a kind of failure.
type Error struct {
	Place       `json:"-"`
	Name        string `json:"name" flow:"required"`
	Code        string `json:"code,omitempty"`
	Description string `json:"description,omitempty"`
}

// Event describes a CloudEvent that is consumed or produced.
type Event struct {
	Place       `json:"-"`
	Name        string        `json:"name" flow:"required"`
	Source      string        `json:"source"`
	Type        string        `json:"type" flow:"required"`
	Kind        string        `json:"kind,omitempty" enum:"consumed,produced"`
	Correlation []Correlation `json:"correlation,omitempty"`
	DataOnly    bool          `json:"dataOnly" default:"true"`
	Metadata    Metadata      `json:"metadata,omitempty"`
}

// Correlation ties events to an instance by a context attribute.
type Correlation struct {
	Name  string `json:"contextAttributeName" flow:"required"`
	Value string `json:"contextAttributeValue,omitempty"`
}

// Function describes something that an action can call.
type Function struct {
	Place     `json:"-"`
	Name      string   `json:"name" flow:"required"`
	Operation string   `json:"operation"`
	Type      string   `json:"type,omitempty"`
	AuthRef   string   `json:"authRef,omitempty"`
	Metadata  Metadata `json:"metadata,omitempty"`
}

// Retry is a policy for repeating a failed action.
type Retry struct {
	Place       `json:"-"`
	Name        string    `json:"name" flow:"required"`
	Delay       *Duration `json:"delay,omitempty"`
	MaxDelay    *Duration `json:"maxDelay,omitempty"`
	Increment   *Duration `json:"increment,omitempty"`
	Multiplier  string    `json:"multiplier,omitempty"`
	MaxAttempts string    `json:"maxAttempts" flow:"required"`
	Jitter      string    `json:"jitter,omitempty"`
}

// Auth is a way to sign in to a service.
type Auth struct {
	Place      `json:"-"`
	Name       string    `json:"name" flow:"required"`
	Scheme     string    `json:"scheme" enum:"basic,bearer,oauth2" default:"basic"`
	Properties *Template `json:"properties" flow:"required"`
}
