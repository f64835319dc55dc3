package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startService(t *testing.T, users ...config.User) *Service {
	logger, _ := logtest.NewNullLogger()
	settings := config.WithDefaults(config.Config{Security: config.Security{Users: users}})
	b, err := broker.New(broker.Options{Set: config.Policies(settings), Logger: logger})
	check(t, err)
	check(t, b.Start())
	realm, err := auth.NewRealm(settings.Security, logger)
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	s := New(ctx, &frontend.Server{Broker: b, Realm: realm, Logger: logger})
	t.Cleanup(func() {
		stop()
		s.Wait()
		check(t, b.Close())
	})
	return s
}

func TestKeptConsumerEndsWhenIdle(t *testing.T) {
	for name, test := range map[string]struct {
		query string
		polls int // before each pause
		idle  time.Duration
	}{
		"with a clientId":                 {"&clientId=a", 1, 30 * time.Minute},
		"whose cookie has come back":      {"", 2, 30 * time.Minute},
		"whose cookie has yet to be used": {"", 1, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startService(t)
				var cookies []*http.Cookie
				call := func(method, query string, body io.Reader) string {
					r, w := httptest.NewRequest(method, Path+"/news?"+query, body), httptest.NewRecorder()
					for _, cookie := range cookies {
						r.AddCookie(cookie)
					}
					check(t, s.Serve(w, r, Options{MaxBodySize: 100}))
					cookies = append(cookies, w.Result().Cookies()...)
					return w.Body.String()
				}
				for _, step := range []struct {
					pause time.Duration
					want  string
				}{{test.idle - time.Second, "news"}, {test.idle + time.Second, ""}} {
					cookies = nil
					for range test.polls {
						call(http.MethodGet, "readTimeout=20000"+test.query, nil) // whose wait is not idle time
					}
					time.Sleep(step.pause)
					call(http.MethodPost, "", strings.NewReader("news"))
					if got := call(http.MethodGet, "readTimeout=0"+test.query, nil); got != step.want {
						t.Errorf("after %s, got %q, want %q", step.pause, got, step.want)
					}
				}
			})
		})
	}
}

// The port takes all these callers for one user, as it does guests.
func TestKeptConsumerIsOnlyForItsOwnLogin(t *testing.T) {
	s := startService(t, config.User{Name: "ann", Password: "secret"}, config.User{Name: "bob", Password: "secret"})
	call := func(method, user, password string) (string, error) {
		r, w := httptest.NewRequest(method, Path+"/news?clientId=a&readTimeout=0", strings.NewReader("for ann")), httptest.NewRecorder()
		r.SetBasicAuth(user, password)
		err := s.Serve(w, r, Options{User: "guest", MaxBodySize: 100})
		return w.Body.String(), err
	}
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		_, err := call(method, "ann", "secret")
		check(t, err)
	}
	if got, err := call(http.MethodGet, "ann", "wrong"); !errors.Is(err, auth.ErrLogin) {
		t.Errorf("a wrong password got %q and %v", got, err)
	}
	if got, err := call(http.MethodGet, "bob", "secret"); got != "" || err != nil {
		t.Errorf("bob got %q and %v", got, err)
	}
	if got, err := call(http.MethodGet, "ann", "secret"); got != "for ann" {
		t.Errorf("ann got %q and %v", got, err)
	}
}
