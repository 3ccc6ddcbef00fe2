package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"sluice.dev/sluice/internal/actions/builtin"
)

// ActionName is what follows `uses:`.
const ActionName = "sluice/image@v1"

// Action builds and pushes an image from a job's files.
type Action struct{}

// Inputs lists all that `with` may hold.
func (Action) Inputs() []builtin.Input {
	inputs := []builtin.Input{
		{Name: "image", Required: true}, {Name: "base", Required: true}, {Name: "files", Required: true},
		{Name: "platform", Default: DefaultPlatform},
	}
	for _, name := range []string{
		"tags", "entrypoint", "command", "env", "labels", "workdir", "user", "ports",
		"username", "password", "base-username", "base-password", "ca", "insecure",
	} {
		inputs = append(inputs, builtin.Input{Name: name})
	}
	return inputs
}

// Check finds a malformed input when the workflow is loaded.
func (Action) Check(input, value string) error {
	_, err := readInputs(&builtin.Call{With: map[string]string{input: value}})
	return err
}

// Run pushes the image, and sets the outputs digest, image and base.
func (Action) Run(ctx context.Context, call *builtin.Call) error {
	if !call.Network {
		return errors.New("pushing an image needs the network, which this run does not have")
	}
	request, err := readInputs(call)
	if err != nil {
		return err
	}
	if err := checkComplete(request); err != nil {
		return err
	}
	for _, password := range []string{request.Access.Password, request.BaseAccess.Password} {
		if password != "" {
			call.Job.Mask(password)
		}
	}
	files, err := call.Job.Files()
	if err != nil {
		return err
	}
	request.Files, request.Limits = files.FS(), call.Limits
	for i, c := range request.Copies {
		if request.Copies[i].From, err = files.Resolve(c.From); err != nil {
			return err
		}
		if _, err := files.Root.Stat(request.Copies[i].From); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("input files names %s, which does not exist; check out or build it in an earlier step", c.From)
		}
	}
	pushed, err := Push(ctx, request)
	if err != nil {
		return err
	}
	call.Outputs["digest"], call.Outputs["image"], call.Outputs["base"] = pushed.Digest, pushed.Reference, pushed.Base
	call.Logf("Pushed %s, based on %s", pushed.Reference, pushed.Base)
	return nil
}

func checkComplete(request Request) error {
	if len(request.Copies) == 0 {
		return errors.New("input files is empty; write one SOURCE:DESTINATION a line")
	}
	for prefix, access := range map[string]Access{"": request.Access, "base-": request.BaseAccess} {
		if (access.Username == "") != (access.Password == "") {
			return fmt.Errorf("only one of %[1]susername and %[1]spassword is set; a secret that does not exist is empty", prefix)
		}
	}
	return nil
}

func readInputs(call *builtin.Call) (Request, error) {
	text := func(input string) string { return strings.TrimSpace(call.With[input]) }
	request := Request{
		Image: text("image"), Base: text("base"), Platform: text("platform"), Tags: items(call.With["tags"]),
		Config: Config{WorkDir: text("workdir"), User: text("user")},
	}
	config := &request.Config
	var insecure bool
	var problems [8]error
	request.Copies, problems[0] = readCopies(call.Lines("files"))
	config.Entrypoint, problems[1] = readArguments(call, "entrypoint")
	config.Command, problems[2] = readArguments(call, "command")
	config.Env, problems[3] = readPairs(call, "env")
	config.Labels, problems[4] = readPairs(call, "labels")
	config.Ports, problems[5] = readPorts(items(call.With["ports"]))
	insecure, problems[6] = call.Bool("insecure")
	if config.WorkDir != "" && !path.IsAbs(config.WorkDir) {
		problems[7] = fmt.Errorf("input workdir is %q; start it with /", config.WorkDir)
	}
	request.Access = Access{Username: text("username"), Password: text("password"), CA: text("ca"), Insecure: insecure}
	request.BaseAccess = Access{Username: text("base-username"), Password: text("base-password"), CA: text("ca"), Insecure: insecure}
	return request, errors.Join(problems[:]...)
}

func items(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func readCopies(lines []string) ([]Copy, error) {
	var copies []Copy
	for _, line := range lines {
		from, to, _ := strings.Cut(line, ":")
		c := Copy{From: strings.TrimSpace(from), To: strings.TrimSpace(to)}
		if c.From == "" || !path.IsAbs(c.To) {
			return nil, fmt.Errorf("input files has the line %q; write SOURCE:DESTINATION, such as dist:/app", line)
		}
		copies = append(copies, c)
	}
	return copies, nil
}

// readArguments takes a JSON list, as a Dockerfile does, or else one argument a line.
func readArguments(call *builtin.Call, input string) ([]string, error) {
	arguments := call.Lines(input)
	switch {
	case len(arguments) > 0 && strings.HasPrefix(arguments[0], "["):
		if json.Unmarshal([]byte(call.With[input]), &arguments) != nil {
			return nil, fmt.Errorf(`input %s is not a JSON list of strings; write one such as ["/app/server", "--quiet"]`, input)
		}
	case len(arguments) == 1 && strings.ContainsAny(arguments[0], " \t"):
		return nil, fmt.Errorf(`input %s is %q, which no shell will split; write one argument a line, or a JSON list`, input, arguments[0])
	}
	return arguments, nil
}

func readPairs(call *builtin.Call, input string) (map[string]string, error) {
	pairs := map[string]string{}
	for number, line := range call.Lines(input) {
		key, value, found := strings.Cut(line, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("entry %d of input %s is not NAME=VALUE", number+1, input)
		}
		pairs[strings.TrimSpace(key)] = value
	}
	return pairs, nil
}

func readPorts(written []string) ([]string, error) {
	var ports []string
	for _, port := range written {
		number, protocol, found := strings.Cut(port, "/")
		if !found {
			protocol = "tcp"
		}
		if value, err := strconv.ParseUint(number, 10, 16); err != nil || value == 0 || protocol != "tcp" && protocol != "udp" {
			return nil, fmt.Errorf("input ports has %q; write a port such as 8080 or 53/udp", port)
		}
		ports = append(ports, number+"/"+protocol)
	}
	return ports, nil
}
