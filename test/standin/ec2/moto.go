package ec2

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

const motoPath = ".tools/aws/bin/moto_server"

// motoAddress finds the URL that moto prints when it has started.
var motoAddress = regexp.MustCompile(`http://127.0.0.1:[0-9]+`)

// projectRoot returns the nearest folder above the working one in which moto is installed.
func projectRoot(t testing.TB) string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, motoPath)); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	t.Fatal("moto is not in .tools/aws: `make test` puts it there")
	return ""
}

// startMoto runs moto on a free port until the test ends.
func (s *Server) startMoto() {
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.root, motoPath), "-H", "127.0.0.1", "-p", "0")
	cmd.Env = []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false", "AWS_EC2_METADATA_DISABLED=true"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.StderrPipe()
	s.must(err)
	s.must(cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	lines := bufio.NewScanner(output)
	for s.motoURL == "" {
		if !lines.Scan() {
			s.t.Fatal("moto did not start")
		}
		s.motoURL = motoAddress.FindString(lines.Text())
	}
	// A full pipe would block moto.
	go func() { _, _ = io.Copy(io.Discard, output) }()
}

// prepareAccount creates the instance profile that the manual asks an account's owner for, and an AMI in each region.
func (s *Server) prepareAccount() {
	s.query("iam", Regions()[0], "Action=CreateInstanceProfile&InstanceProfileName="+instanceProfile)
	for _, region := range Regions() {
		s.images[region] = s.query("ec2", region, "Action=RegisterImage&Name=gpu").text("imageId")
	}
}

// forward sends a call to moto. If moto cannot be reached, the reply drops the connection.
func (s *Server) forward(c call) reply {
	if c.form != nil {
		c.body = []byte(c.form.Encode())
	}
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, s.motoURL, bytes.NewReader(c.body))
	request.Header = c.header.Clone()
	request.Header.Del("Accept-Encoding")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(body)}
}

// ownerHeader has no signature, as moto reads only the service and the region from it.
func ownerHeader(service, region, contentType string) http.Header {
	return http.Header{
		"Content-Type":  {contentType},
		"Authorization": {fmt.Sprintf("AWS4-HMAC-SHA256 Credential=owner/20261225/%s/%s/aws4_request", region, service)},
	}
}

// query sends a form to moto as the account's owner, and returns the XML of the answer.
func (s *Server) query(service, region, form string) *node {
	answer := s.forward(call{
		header: ownerHeader(service, region, "application/x-www-form-urlencoded"),
		body:   []byte(form + "&Version=2016-11-15"),
	})
	if answer.status != http.StatusOK {
		s.t.Errorf("%s: moto answered %v", form, answer)
	}
	return parse(answer.body)
}
