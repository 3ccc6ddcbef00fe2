package model

import "sluice.dev/sluice/internal/flow/value"

// StateType is one of the standard's eight.
type StateType string

// The state types.
const (
	Inject    StateType = "inject"
	Operation StateType = "operation"
	Switch    StateType = "switch"
	Sleep     StateType = "sleep"
	Parallel  StateType = "parallel"
	ForEach   StateType = "foreach"
	OnEvent   StateType = "event"
	Callback  StateType = "callback"
)

// Mode says whether actions or iterations run one after another.
type Mode string

// The modes.
const (
	InSequence Mode = "sequential"
	InParallel Mode = "parallel"
)

// Invocation says whether an action waits for its result.
type Invocation string

// Async is the invocation that does not wait.
const Async Invocation = "async"

// State is a state of any type. A field's `in` tag lists the types that have it.
type State struct {
	Place               `json:"-"`
	ID                  string          `json:"id,omitempty"`
	Name                string          `json:"name" flow:"required"`
	Type                StateType       `json:"type" flow:"required" enum:"inject,operation,switch,sleep,parallel,foreach,event,callback"`
	Filter              StateDataFilter `json:"stateDataFilter,omitzero"`
	Timeouts            Timeouts        `json:"timeouts,omitzero"`
	OnErrors            []*OnError      `json:"onErrors,omitempty"`
	CompensatedBy       string          `json:"compensatedBy,omitempty"`
	UsedForCompensation bool            `json:"usedForCompensation,omitempty"`
	Metadata            Metadata        `json:"metadata,omitempty"`
	Exit

	Data             value.Box         `json:"data,omitzero" in:"inject" flow:"required"`
	Actions          []*Action         `json:"actions,omitzero" in:"operation,foreach"`
	ActionMode       Mode              `json:"actionMode,omitempty" in:"operation" enum:"sequential,parallel"`
	DataConditions   []*DataCondition  `json:"dataConditions,omitzero" in:"switch"`
	EventConditions  []*EventCondition `json:"eventConditions,omitzero" in:"switch"`
	DefaultCondition *Default          `json:"defaultCondition,omitempty" in:"switch"`
	Duration         *Duration         `json:"duration,omitempty" in:"sleep" flow:"required"`
	Branches         []*Branch         `json:"branches,omitzero" in:"parallel" flow:"required"`
	CompletionType   string            `json:"completionType,omitempty" in:"parallel" enum:"allOf,atLeast"`
	NumCompleted     *Count            `json:"numCompleted,omitempty" in:"parallel"`
	InputCollection  *Expression       `json:"inputCollection,omitempty" in:"foreach" flow:"required"`
	OutputCollection *Target           `json:"outputCollection,omitempty" in:"foreach"`
	IterationParam   string            `json:"iterationParam,omitempty" in:"foreach"`
	BatchSize        *Count            `json:"batchSize,omitempty" in:"foreach"`
	Mode             Mode              `json:"mode,omitempty" in:"foreach" enum:"sequential,parallel"`
	OnEvents         []*OnEvents       `json:"onEvents,omitzero" in:"event" flow:"required"`
	Exclusive        *bool             `json:"exclusive,omitempty" in:"event"`
	Action           *Action           `json:"action,omitempty" in:"callback" flow:"required"`
	EventRef         string            `json:"eventRef,omitempty" in:"callback" flow:"required"`
	EventDataFilter  *EventDataFilter  `json:"eventDataFilter,omitempty" in:"callback"`
}

// NeedsAllEvents reports whether an event state waits for every event, not just one.
func (s *State) NeedsAllEvents() bool { return s.Exclusive != nil && !*s.Exclusive }

// Exit is a way out of a state: a transition or an end.
type Exit struct {
	Transition *Transition `json:"transition,omitempty"`
	End        *End        `json:"end,omitempty"`
}

// Transition leads to another state.
type Transition struct {
	Place         `json:"-"`
	NextState     string          `json:"nextState" flow:"short,required"`
	ProduceEvents []*ProduceEvent `json:"produceEvents,omitempty"`
	Compensate    bool            `json:"compensate,omitempty"`
}

// End finishes an instance.
type End struct {
	Terminate     bool            `json:"terminate,omitempty"`
	ProduceEvents []*ProduceEvent `json:"produceEvents,omitempty"`
	Compensate    bool            `json:"compensate,omitempty"`
	ContinueAs    *ContinueAs     `json:"continueAs,omitempty"`
}

// ContinueAs starts a new instance when this one ends.
type ContinueAs struct {
	Place      `json:"-"`
	WorkflowID string           `json:"workflowId" flow:"short,required"`
	Version    string           `json:"version,omitempty"`
	Data       *Template        `json:"data,omitempty"`
	Timeout    *WorkflowTimeout `json:"workflowExecTimeout,omitempty"`
}

// ProduceEvent sends an event on the way out of a state.
type ProduceEvent struct {
	Place             `json:"-"`
	EventRef          string    `json:"eventRef" flow:"required"`
	Data              *Template `json:"data,omitempty"`
	ContextAttributes *Template `json:"contextAttributes,omitempty"`
}

// OnError handles failures of a state.
type OnError struct {
	Place     `json:"-"`
	ErrorRef  string   `json:"errorRef,omitempty"`
	ErrorRefs []string `json:"errorRefs,omitempty"`
	Exit
}

// DataCondition is a case of a switch on data.
type DataCondition struct {
	Place     `json:"-"`
	Name      string      `json:"name,omitempty"`
	Condition *Expression `json:"condition" flow:"required"`
	Metadata  Metadata    `json:"metadata,omitempty"`
	Exit
}

// EventCondition is a case of a switch on events.
type EventCondition struct {
	Place           `json:"-"`
	Name            string           `json:"name,omitempty"`
	EventRef        string           `json:"eventRef" flow:"required"`
	EventDataFilter *EventDataFilter `json:"eventDataFilter,omitempty"`
	Metadata        Metadata         `json:"metadata,omitempty"`
	Exit
}

// Default is where a switch goes when no case holds.
type Default struct {
	Place `json:"-"`
	Exit
}

// Branch is one of a parallel state's sequences of actions.
type Branch struct {
	Place    `json:"-"`
	Name     string    `json:"name,omitempty"`
	Timeouts Timeouts  `json:"timeouts,omitzero"`
	Actions  []*Action `json:"actions" flow:"required"`
}

// OnEvents pairs events with the actions that they set off.
type OnEvents struct {
	Place           `json:"-"`
	EventRefs       []string         `json:"eventRefs" flow:"required"`
	ActionMode      Mode             `json:"actionMode,omitempty" enum:"sequential,parallel"`
	Actions         []*Action        `json:"actions,omitempty"`
	EventDataFilter *EventDataFilter `json:"eventDataFilter,omitempty"`
}

// StateDataFilter reshapes data on the way into and out of a state.
type StateDataFilter struct {
	Input  *Expression `json:"input,omitempty"`
	Output *Expression `json:"output,omitempty"`
}

// EventDataFilter says what part of an event goes where.
type EventDataFilter struct {
	UseData     bool        `json:"useData" default:"true"`
	Data        *Expression `json:"data,omitempty"`
	ToStateData *Target     `json:"toStateData,omitempty"`
}
