package ec2

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// call is a request in either of AWS's protocols: a form, or JSON with a target header.
type call struct {
	key     string
	region  string
	service string
	action  string
	header  http.Header
	body    []byte
	// form is nil for a call in JSON.
	form url.Values
}

// reply is the answer to a call. With a status of 0, the connection is dropped.
type reply struct {
	status int
	body   string
}

func success(body string) reply { return reply{status: http.StatusOK, body: body} }

// credentialScope finds the key id, the region and the service in an Authorization header.
var credentialScope = regexp.MustCompile(`Credential=([^/]*)/[^/]*/([^/]*)/([^/]*)/`)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		// The caller died while it was sending, and half a request must have no effect.
		panic(http.ErrAbortHandler)
	}
	c := parseCall(r.Header, body)
	if c.service == "s3" {
		s.serveS3(w, r, c)
		return
	}

	// Calls take turns, as moto is not safe for concurrent use.
	s.mu.Lock()
	var answer reply
	// A write may take effect after its caller has given up. To serve such a read would only let a busy moto fall further behind.
	if r.Context().Err() == nil || !c.onlyReads() {
		answer = s.admit(c)
	}
	s.mu.Unlock()

	if answer.status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, answer.body)
}

func parseCall(header http.Header, body []byte) call {
	c := call{header: header, body: body}
	if parts := credentialScope.FindStringSubmatch(header.Get("Authorization")); parts != nil {
		c.key = parts[1]
		c.region = parts[2]
		c.service = parts[3]
	}

	_, c.action, _ = strings.Cut(header.Get("X-Amz-Target"), ".")
	if c.action == "" {
		c.form, _ = url.ParseQuery(string(body))
		c.action = c.form.Get("Action")
	}
	return c
}

func (c call) onlyReads() bool {
	return strings.HasPrefix(c.action, "Describe") || strings.HasPrefix(c.action, "Get")
}

// admit counts a call, checks it against its key's policy, and answers it unless an outage or a fault is in the way.
func (s *Server) admit(c call) reply {
	action := c.service + ":" + c.action
	s.calls[c.key+action]++
	switch {
	case s.allowed[c.key] == nil:
		return c.failure(http.StatusForbidden, "InvalidClientTokenId")
	case !slices.Contains(s.allowed[c.key], action):
		s.t.Errorf("the manual's policy for %s lacks %s", c.key, action)
		return c.failure(http.StatusForbidden, "AccessDenied")
	case slices.Contains(s.settings.Denied, action):
		return c.failure(http.StatusForbidden, "UnauthorizedOperation")
	case c.region == s.settings.Down:
		return c.failure(http.StatusServiceUnavailable, "Unavailable")
	case len(s.faults[c.key+c.action]) == 0:
		return s.answerWithinLimits(c)
	}

	fault := s.faults[c.key+c.action][0]
	s.faults[c.key+c.action] = s.faults[c.key+c.action][1:]
	if fault.After {
		s.answer(c)
	}
	return c.failureWith(fault.Status, fault.Code, cmp.Or(fault.Message, usualMessage))
}

const usualMessage = "says the stand-in"

func (c call) failure(status int, code string) reply {
	return c.failureWith(status, code, usualMessage)
}

// failureWith returns an error in the format of the call's protocol and service.
func (c call) failureWith(status int, code, message string) reply {
	detail := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	switch {
	case c.form == nil:
		return reply{status, fmt.Sprintf(`{"__type":%q,"message":%q}`, code, message)}
	case c.service == "ec2":
		return reply{status, "<Response><Errors>" + detail + "</Errors></Response>"}
	default:
		return reply{status, "<ErrorResponse>" + detail + "</ErrorResponse>"}
	}
}

// answer handles the actions where moto falls short, and forwards the rest.
func (s *Server) answer(c call) reply {
	switch c.action {
	case "RunInstances":
		return s.runInstances(c)
	case "DescribeInstances":
		return s.describeInstances(c)
	case "TerminateInstances":
		return s.terminateInstances(c)
	case "CreateVolume":
		return s.createVolume(c)
	case "DescribeVolumes":
		return s.describeVolumes(c)
	case "AttachVolume":
		return s.attachVolume(c)
	case "DeleteVolume":
		return s.deleteVolume(c)
	case "DescribeInstanceTypeOfferings":
		return s.describeOfferings(c)
	case "GetConsoleOutput":
		return s.consoleOutput(c)
	case "DescribeRegions":
		return describeRegions()
	case "DescribeSpotPriceHistory":
		return s.spotPrices(c)
	case "GetProducts":
		return s.products(c)
	case "GetParameter":
		return s.getParameter(c)
	default:
		return s.forward(c)
	}
}

func describeRegions() reply {
	var items strings.Builder
	for _, region := range Regions() {
		fmt.Fprintf(&items, "<item><regionName>%s</regionName></item>", region)
	}
	return success("<R><regionInfo>" + items.String() + "</regionInfo></R>")
}

// getParameter knows the public parameters that name AWS's deep learning AMIs.
func (s *Server) getParameter(c call) reply {
	if bytes.Contains(c.body, []byte("/aws/service/deeplearning/")) {
		return success(fmt.Sprintf(`{"Parameter":{"Value":%q}}`, s.images[c.region]))
	}
	return s.forward(c)
}
