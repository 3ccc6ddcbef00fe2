package listener_test

import (
	"net/http"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/listener"
	"sluice.dev/sluice/internal/testkit"
)

func TestOnlyHealthAndPublicRoutesAnswerWithoutTheToken(t *testing.T) {
	front, err := listener.Open("127.0.0.1:0")
	testkit.Must(t, err)
	defer front.Close()
	answer := func(http.ResponseWriter, *http.Request) {}
	front.Public.HandleFunc("/open/", answer)
	front.Private.HandleFunc("/closed/", answer)
	expect := func(path, token string, want int) {
		t.Helper()
		request, err := http.NewRequest(http.MethodGet, front.URL+path, nil)
		testkit.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		testkit.Must(t, err)
		defer response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s with token %q: got %d, want %d", path, token, response.StatusCode, want)
		}
	}
	expect("/healthz", "", http.StatusOK)
	expect("/readyz", "", http.StatusServiceUnavailable)
	front.MarkReady()
	expect("/readyz", "", http.StatusOK)
	expect("/open/", "", http.StatusOK)
	expect("/closed/", "", http.StatusUnauthorized)
	expect("/open/../closed/", "", http.StatusUnauthorized)
	expect("/closed/", "wrong", http.StatusUnauthorized)
	expect("/closed/", front.Token, http.StatusOK)
}

func TestAPortInUseNamesTheRemedy(t *testing.T) {
	first, err := listener.Open("127.0.0.1:0")
	testkit.Must(t, err)
	defer first.Close()
	_, err = listener.Open(strings.TrimPrefix(first.URL, "http://"))
	if err == nil || !strings.Contains(err.Error(), "already in use") || !strings.Contains(err.Error(), "--listen") {
		t.Errorf("got %v", err)
	}
}
