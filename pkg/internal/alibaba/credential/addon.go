package credential

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// AddonToken is the encrypted token file that ACK keeps fresh for an add-on.
func AddonToken(path string) Source {
	return Source{Name: "addon_token", Every: time.Minute, Load: func(context.Context, bool) (openapi.Credential, error) {
		data, err := ReadFile(path)
		if err != nil {
			return openapi.Credential{}, fmt.Errorf("reading the Addon Token: %w", err)
		}
		key, err := parseAddonToken(data)
		if err != nil {
			return openapi.Credential{}, fmt.Errorf("the Addon Token %s is not valid: %w", path, err)
		}
		return key, nil
	}}
}

// parseAddonToken never quotes the file in an error, since the file holds its own key.
func parseAddonToken(data []byte) (openapi.Credential, error) {
	var token struct {
		ID         string `json:"access.key.id"`
		Secret     string `json:"access.key.secret"`
		Token      string `json:"security.token"`
		Expiration string `json:"expiration"`
		Keyring    string `json:"keyring"`
	}
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &token) != nil {
		return openapi.Credential{}, errors.New("it is not a complete JSON object of strings")
	}
	block, err := aes.NewCipher([]byte(token.Keyring))
	if err != nil {
		return openapi.Credential{}, errors.New("keyring must be 16, 24 or 32 bytes long")
	}
	var key openapi.Credential
	for _, field := range []struct {
		name, sealed string
		plain        *string
	}{
		{"access.key.id", token.ID, &key.AccessKeyID},
		{"access.key.secret", token.Secret, &key.AccessKeySecret},
		{"security.token", token.Token, &key.SecurityToken},
	} {
		plain, ok := decrypt(block, field.sealed)
		if !ok {
			return openapi.Credential{}, fmt.Errorf("%s is missing, or cannot be decrypted with keyring", field.name)
		}
		*field.plain = plain
	}
	// A token without a readable expiry is used until the cloud rejects it.
	if expires, err := time.Parse(time.RFC3339, token.Expiration); err == nil {
		key.Expires = expires
	}
	return key, nil
}

// decrypt opens the base64 of an IV followed by AES-CBC ciphertext with PKCS #7 padding.
func decrypt(block cipher.Block, sealed string) (string, bool) {
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(sealed))
	if err != nil || len(data) < 2*aes.BlockSize || len(data)%aes.BlockSize != 0 {
		return "", false
	}
	iv, body := data[:aes.BlockSize], data[aes.BlockSize:]
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(body, body)
	padding := body[len(body)-1]
	body, padded := bytes.CutSuffix(body, bytes.Repeat([]byte{padding}, int(padding)))
	plain := strings.TrimSpace(string(body))
	// The wrong key yields valid padding once in 256 times, but not printable text.
	printable := !strings.ContainsFunc(plain, func(r rune) bool { return r <= ' ' || r > '~' })
	return plain, padded && padding >= 1 && padding <= aes.BlockSize && plain != "" && printable
}
