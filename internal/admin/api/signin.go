package api

// SignIn is the body of POST /sign-in, which package admin serves before any login.
type SignIn struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// Session is the answer to a SignIn.
type Session struct {
	Token string `json:"token"`
}
