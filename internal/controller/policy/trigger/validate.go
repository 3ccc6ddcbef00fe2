package trigger

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"time"
	_ "time/tzdata" // so that timeZone works on a host with no zone files

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/limits"
)

// validate finds what can be told from a spec alone.
func validate(spec *v1.PolicyTriggerSpec) error {
	switch {
	case spec.Source == nil && spec.Action == nil:
		return errors.New("the trigger does nothing; give it spec.source, spec.action or both")
	case spec.WorkflowRef != "" && spec.Workflow != nil:
		return errors.New("spec.workflowRef and spec.workflow are both set; keep one")
	case spec.Source == nil && (spec.RunTemplate != nil || spec.ConcurrencyPolicy != "" && spec.ConcurrencyPolicy != v1.TriggerConcurrencyAllow):
		return errors.New("spec.runTemplate and spec.concurrencyPolicy shape the runs that spec.source starts; add a source, or remove them")
	case spec.Action == nil && len(spec.Match) > 0:
		return errors.New("spec.match chooses the runs that spec.action is taken for; add an action, or remove it")
	}
	return errors.Join(validateAction(spec), validateSource(spec))
}

func validateSource(spec *v1.PolicyTriggerSpec) (err error) {
	source := spec.Source
	switch {
	case source == nil:
		return nil
	case source.Type != v1.TriggerSourceCron && source.Type != v1.TriggerSourceResource:
		return fmt.Errorf("spec.source.type is %q; use Cron or Resource", source.Type)
	case source.Type == v1.TriggerSourceCron:
		_, err = parseSchedule(source.Cron)
	default:
		err = validateResource(source.Resource)
	}
	switch {
	case err != nil:
		return err
	case source.Cron != nil && source.Resource != nil:
		return fmt.Errorf("spec.source has settings for both cron and resource; keep those of its type, %s", source.Type)
	case spec.WorkflowRef == "" && spec.Workflow == nil:
		return errors.New("spec.source needs a policy to run; set spec.workflowRef or spec.workflow")
	}
	return nil
}

func validateResource(watched *v1.TriggerResource) error {
	if watched == nil || strings.TrimSpace(watched.Resource) == "" {
		return errors.New("spec.source.resource.resource is empty; name what to watch, such as configmaps or deployments.apps")
	}
	if _, err := labels.Parse(watched.LabelSelector); err != nil {
		return fmt.Errorf("spec.source.resource.labelSelector cannot be read: %w; write it as for kubectl, such as tier=web,env!=test", err)
	}
	return nil
}

func parseSchedule(settings *v1.TriggerCron) (cron.Schedule, error) {
	const example = `use five fields such as "0 6 * * 1-5", or @daily, or "@every 90s"`
	if settings == nil || strings.TrimSpace(settings.Schedule) == "" {
		return nil, errors.New("spec.source.cron.schedule is empty; " + example)
	}
	if strings.Contains(settings.Schedule, "TZ=") {
		return nil, errors.New("spec.source.cron.schedule names a time zone; move it to spec.source.cron.timeZone")
	}
	zone, err := time.LoadLocation(settings.TimeZone)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("spec.source.cron.timeZone is %q, which is not a known zone; use a name such as Europe/Berlin", settings.TimeZone)
	}
	schedule, err := cron.ParseStandard(strings.TrimSpace(settings.Schedule))
	if err != nil {
		return nil, fmt.Errorf("spec.source.cron.schedule is %q: %w; %s", settings.Schedule, err, example)
	}
	if fields, ok := schedule.(*cron.SpecSchedule); ok {
		fields.Location = zone
	}
	if schedule.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("spec.source.cron.schedule is %q, a date that never comes; correct the day or the month", settings.Schedule)
	}
	return schedule, nil
}

func validateAction(spec *v1.PolicyTriggerSpec) error {
	if spec.Action == nil {
		return nil
	}
	var own v1.TriggerActionSpec
	var takes string
	var err error
	switch given := spec.Action.Spec; spec.Action.Kind {
	case v1.TriggerActionRun:
		own = v1.TriggerActionSpec{WorkflowRef: given.WorkflowRef, EngineRef: given.EngineRef, TriggerRunTemplate: given.TriggerRunTemplate}
		takes, err = "workflowRef, engineRef, inputs, args, activeDeadlineSeconds and ttlSecondsAfterFinished", validateName("workflowRef", given.WorkflowRef, "PolicyWorkflow")
		if err == nil && given.WorkflowRef == spec.WorkflowRef {
			err = errors.New("spec.action.spec.workflowRef is the policy that the trigger reacts to, which would never end; name another")
		}
	case v1.TriggerActionCloudEvent:
		own = v1.TriggerActionSpec{URL: given.URL, Type: given.Type, Source: given.Source}
		takes, err = "url, type and source", validateURL(given.URL)
	case v1.TriggerActionRetry:
		own = v1.TriggerActionSpec{Delivery: given.Delivery}
		takes, err = "delivery", validateName("delivery", given.Delivery, "ProjectDelivery")
	default:
		return fmt.Errorf("spec.action.kind is %q; use Run, CloudEvent or Retry", spec.Action.Kind)
	}
	if err == nil && !reflect.DeepEqual(own, spec.Action.Spec) {
		return fmt.Errorf("spec.action.spec has settings of another kind of action; %s takes only %s", spec.Action.Kind, takes)
	}
	return err
}

func validateName(field, name, kind string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("spec.action.spec.%s is %q; give the name of a %s in this namespace", field, name, kind)
	}
	return nil
}

// checkHost need not mind redirects, which are never followed.
func checkHost(spec *v1.PolicyTriggerSpec, hosts limits.Hosts) error {
	if spec.Action == nil {
		return nil
	}
	if err := hosts.CheckURL(spec.Action.Spec.URL); err != nil {
		return fmt.Errorf("spec.action.spec.url: %w", err)
	}
	return nil
}

// validateURL does not repeat the URL, which may hold a token.
func validateURL(text string) error {
	if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("spec.action.spec.url is not an http or https URL; give the address to post events to")
	}
	return nil
}
