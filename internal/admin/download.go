package admin

import (
	"errors"
	"mime"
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

// saveAs has a browser save the answer under a name, if there is one.
func saveAs(w http.ResponseWriter, name string) http.ResponseWriter {
	if name == "" {
		return w
	}
	file := attachment{w, mime.FormatMediaType("attachment", map[string]string{"filename": name})}
	w.Header().Set("Content-Disposition", file.disposition)
	return file
}

// An attachment is an answer that is saved, unless it is a failure, which the browser must show.
type attachment struct {
	http.ResponseWriter
	disposition string
}

func (a attachment) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a attachment) WriteHeader(status int) {
	if status == http.StatusOK {
		a.Header().Set("Content-Disposition", a.disposition) // a relay may have added the route's own
	} else {
		a.Header().Del("Content-Disposition")
	}
	a.ResponseWriter.WriteHeader(status)
}
