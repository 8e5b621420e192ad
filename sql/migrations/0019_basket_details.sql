-- A sample of the further columns that a twin's items had: so many of an item's rows had this JSON object.
CREATE TABLE spoor._basket_details (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    number integer NOT NULL,
    item integer NOT NULL,
    details text NOT NULL,
    count integer NOT NULL,
    PRIMARY KEY (version_id, number)
);
