package model

// Action calls a function, sends an event or runs a subflow.
type Action struct {
	Place              `json:"-"`
	ID                 string           `json:"id,omitempty"`
	Name               string           `json:"name,omitempty"`
	FunctionRef        *FunctionRef     `json:"functionRef,omitempty"`
	EventRef           *EventRef        `json:"eventRef,omitempty"`
	SubFlowRef         *SubFlowRef      `json:"subFlowRef,omitempty"`
	Sleep              ActionSleep      `json:"sleep,omitzero"`
	RetryRef           string           `json:"retryRef,omitempty"`
	RetryableErrors    []string         `json:"retryableErrors,omitempty"`
	NonRetryableErrors []string         `json:"nonRetryableErrors,omitempty"`
	Filter             ActionDataFilter `json:"actionDataFilter,omitzero"`
	Condition          *Expression      `json:"condition,omitempty"`
}

// Label names the action in a message: by its name, else by what it refers to.
func (a *Action) Label() string {
	switch {
	case a.Name != "":
		return a.Name
	case a.FunctionRef != nil:
		return a.FunctionRef.RefName
	case a.SubFlowRef != nil:
		return a.SubFlowRef.WorkflowID
	}
	return a.EventRef.Trigger
}

// FunctionRef calls a function.
type FunctionRef struct {
	Place     `json:"-"`
	RefName   string    `json:"refName" flow:"short,required"`
	Arguments *Template `json:"arguments,omitempty"`
	// SelectionSet belongs to GraphQL functions, which are refused by type.
	SelectionSet string     `json:"selectionSet,omitempty"`
	Invoke       Invocation `json:"invoke,omitempty" enum:"sync,async"`
}

// EventRef sends an event, and may wait for another in reply.
type EventRef struct {
	Place             `json:"-"`
	Trigger           string     `json:"triggerEventRef" flow:"required"`
	Result            string     `json:"resultEventRef,omitempty"`
	ResultTimeout     *Duration  `json:"resultEventTimeout,omitempty"`
	Data              *Template  `json:"data,omitempty"`
	ContextAttributes *Template  `json:"contextAttributes,omitempty"`
	Invoke            Invocation `json:"invoke,omitempty" enum:"sync,async"`
}

// SubFlowRef runs another workflow.
type SubFlowRef struct {
	Place            `json:"-"`
	WorkflowID       string     `json:"workflowId" flow:"short,required"`
	Version          string     `json:"version,omitempty"`
	OnParentComplete string     `json:"onParentComplete,omitempty" enum:"terminate,continue"`
	Invoke           Invocation `json:"invoke,omitempty" enum:"sync,async"`
}

// ActionSleep pauses around an action.
type ActionSleep struct {
	Before *Duration `json:"before,omitempty"`
	After  *Duration `json:"after,omitempty"`
}

// ActionDataFilter says what an action sees, and where its result goes.
type ActionDataFilter struct {
	FromStateData *Expression `json:"fromStateData,omitempty"`
	UseResults    *bool       `json:"useResults,omitempty"`
	Results       *Expression `json:"results,omitempty"`
	ToStateData   *Target     `json:"toStateData,omitempty"`
}
