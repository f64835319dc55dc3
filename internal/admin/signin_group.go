package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/session"
)

// In a group, a session stays on the node that took its sign-in, which its token names. The node that answers
// a request asks that one. So a session outlives a change of leader, and a load balancer may choose any node.
// The question holds no token, and the answer no password that can be read without it.

// sessionQuestionPath is served only to other nodes, and never for a request that they relay.
const sessionQuestionPath = "/session"

type sessionQuestion struct {
	ID  session.ID         `json:"id"`
	End session.EndedError `json:"end,omitempty"` // if set, the session is to end for this reason
}

type sessionAnswer struct {
	Encrypted []byte             `json:"encrypted,omitempty"`
	Ended     session.EndedError `json:"ended,omitempty"`
}

// errHolderGone does not name the node, since the caller has not logged in.
var errHolderGone = errors.New("the node that holds the session has stopped or cannot be reached")

// nodeID is empty outside a group.
func (s *Server) nodeID() string {
	if s.relay == nil {
		return ""
	}
	return s.relay.group.Route().From
}

func (s *Server) isHeldElsewhere(token session.Token) bool {
	return s.relay != nil && token.Node() != s.nodeID()
}

func (s *Server) useSession(ctx context.Context, token session.Token) (_ session.Login, err error) {
	var encrypted []byte
	if s.isHeldElsewhere(token) {
		encrypted, err = s.askHolder(ctx, token.Node(), sessionQuestion{ID: token.ID()})
	} else {
		encrypted, err = s.sessions.Use(token.ID())
	}
	if err != nil {
		return session.Login{}, err
	}
	return token.Decrypt(encrypted)
}

// endSession fails only if the node that holds the session cannot be told.
func (s *Server) endSession(ctx context.Context, token session.Token, why session.EndedError) error {
	s.sessions.End(token.ID(), why)
	if !s.isHeldElsewhere(token) {
		return nil
	}
	s.requests.endRevoked()
	_, err := s.askHolder(context.WithoutCancel(ctx), token.Node(), sessionQuestion{ID: token.ID(), End: why})
	if errors.Is(err, errHolderGone) {
		return err
	}
	return nil
}

// askHolder returns the encrypted login, a session.EndedError or errHolderGone.
func (s *Server) askHolder(ctx context.Context, node string, question sessionQuestion) ([]byte, error) {
	address := s.relay.group.AddressOf(node)
	if address == "" {
		return nil, session.ErrUnknown
	}
	answer, err := s.relay.ask(ctx, address, question)
	switch {
	case err != nil:
		s.node.Logger.WithError(err).WithField("node", node).Debug("cannot ask a node for a session")
		return nil, errHolderGone
	case answer.Ended != "":
		return nil, answer.Ended
	}
	return answer.Encrypted, nil
}

func (rl *relay) ask(ctx context.Context, address string, question sessionQuestion) (answer sessionAnswer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, leaderWait)
	defer cancel()
	body, _ := json.Marshal(question) // cannot fail on these types
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+sessionQuestionPath, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := rl.transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("it answers %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// isSessionQuestion relies on every relayed request having an origin.
func isSessionQuestion(r *http.Request) bool {
	return r.URL.Path == sessionQuestionPath && r.Header.Get(originHeader) == ""
}

func (s *Server) answerSessionQuestion(w http.ResponseWriter, r *http.Request) {
	var question sessionQuestion
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxSignInBytes)).Decode(&question); err != nil {
		api.Refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if question.End != "" {
		s.sessions.End(question.ID, question.End)
	}
	encrypted, err := s.sessions.Use(question.ID)
	ended, _ := errors.AsType[session.EndedError](err)
	api.WriteJSON(w, sessionAnswer{encrypted, ended})
}
