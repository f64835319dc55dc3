package admin

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/amqd/amqd/internal/admin/api"
)

// A browser saves a large answer straight to disk only if a link or a form asked for it. Neither can have
// a header, and a token must not be in a URL. So the console posts a form with its token and a route.
const downloadPath = api.Prefix + "/download"

// asDownload returns the GET request that such a form stands for, which is then checked and relayed like any other.
func asDownload(w http.ResponseWriter, r *http.Request) (*http.Request, error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxHeaderBytes)
	if err := r.ParseForm(); err != nil {
		return nil, err
	}
	token, route := r.PostForm.Get("session"), r.PostForm.Get("route")
	target, err := url.ParseRequestURI(api.Prefix + route)
	if err != nil || token == "" || !strings.HasPrefix(route, "/") {
		return nil, errors.New("a download needs a form with a session, and a route such as /backup")
	}
	get := r.Clone(r.Context())
	get.Method, get.URL, get.RequestURI = http.MethodGet, target, target.RequestURI()
	get.Body, get.ContentLength, get.Form, get.PostForm = http.NoBody, 0, nil, nil
	get.Header.Del("Content-Length")
	get.Header.Set(sessionHeader, url.PathEscape(token)) // which changes no real token, and leaves nothing that a header cannot hold
	return get, nil
}
