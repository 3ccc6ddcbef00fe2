package runlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
)

// Route is the pattern at which Handler must be mounted.
const Route = "GET /logs/{kind}/{namespace}/{name}/{uid}"

// URL returns the path and query, within Route, that ask for a log.
func URL(id ID, query Query) string {
	return fmt.Sprintf("/logs/%s/%s/%s/%s?skip=%d&follow=%t", url.PathEscape(id.Kind), url.PathEscape(id.Namespace),
		url.PathEscape(id.Name), url.PathEscape(id.UID), query.Skip, query.Follow)
}

// Handler serves logs as one JSON Line a line. It checks no credential: whoever mounts it must.
func (s *Store) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := ID{Kind: r.PathValue("kind"), Namespace: r.PathValue("namespace"), Name: r.PathValue("name"), UID: r.PathValue("uid")}
		skip, err := strconv.Atoi(cmp.Or(r.FormValue("skip"), "0"))
		if err != nil || skip < 0 {
			http.Error(w, "skip must be a number of lines", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		encoder, begun := json.NewEncoder(w), false
		err = s.read(r.Context(), id, Query{Skip: skip, Follow: r.FormValue("follow") == "true"},
			func(line Line) error { begun = true; return encoder.Encode(line) },
			func() { begun = true; _ = http.NewResponseController(w).Flush() }) // a lost client ends the context
		switch {
		case err == nil:
		case begun:
			panic(http.ErrAbortHandler) // a clean end would pass for the whole log
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errBadID):
			http.Error(w, "the run has no log", http.StatusNotFound)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}

// Decode reads an answer of Handler. The error wraps fs.ErrNotExist if the run has no log.
func Decode(response *http.Response, emit func(Line) error) error {
	if response.StatusCode == http.StatusNotFound {
		return fmt.Errorf("the run's log: %w", fs.ErrNotExist)
	}
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // the status says enough without it
		return fmt.Errorf("the control plane answered %s: %s", response.Status, cause)
	}
	for lines := json.NewDecoder(response.Body); ; {
		var line Line
		if err := lines.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the log: %w", err)
		}
		if err := emit(line); err != nil {
			return err
		}
	}
}
